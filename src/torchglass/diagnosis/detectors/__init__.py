"""Each detector finds the evidence for one kind of finding, and words it. The rules then say what to do about it."""
