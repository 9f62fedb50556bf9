"""`reduce` replaces only its own files, and only while they are as it wrote them."""

from support import names, write

from torchglass.reduction import output

LOADS = f"load({output.DATA_PATH.format(suffix='.pt')})\n"


def test_a_checkpoint_with_the_scripts_name_stays(tmp_path):
    checkpoint, data = write(tmp_path / "out/best.pt", "weights"), write(tmp_path / "data", "inputs")
    for _ in range(2):
        script, saved = output.save(LOADS, data, tmp_path / "out/best.py")
    assert names(tmp_path / "out") == ["best.pt", "best.py", "best_2.pt"] and checkpoint.read_text() == "weights"
    loaded = []
    exec(script.read_text(), {"__file__": str(script), "load": loaded.append})
    assert loaded == [str(saved)] and saved.read_text() == "inputs"


def test_its_own_data_goes_with_the_script_unless_it_was_changed(tmp_path):
    data, script = write(tmp_path / "data", "inputs"), tmp_path / "reduced.py"
    output.save(LOADS, data, script)
    output.save("pass\n", None, script)
    assert names(tmp_path) == ["data", "reduced.py"]
    output.save(LOADS, data, script)[1].write_text("mine")
    output.save("pass\n", None, script)
    assert (tmp_path / "reduced.pt").read_text() == "mine"


def test_an_edited_script_stays(tmp_path):
    script, _ = output.save("x = 1\n", None, tmp_path / "reduced.py")
    assert output.is_replaceable(script)
    script.write_text(edited := script.read_text().replace("x = 1", "x = 2"))
    assert not output.is_replaceable(script)
    assert output.save("x = 3\n", None, script)[0].name == "reduced_2.py" and script.read_text() == edited
