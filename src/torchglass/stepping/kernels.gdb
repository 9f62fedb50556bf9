# What `torchglass debug --gdb` tells gdb before the program starts.

set print thread-events off
set print inferior-events off
set breakpoint pending on

# Inductor gives each kernel this name, in a library of its own. Unqualified, it would match methods in PyTorch too.
break -qualified kernel
commands
  set $torchglass_stopped = 1
  list
end

define hookpost-run
  if $_isvoid($torchglass_stopped) && !$_isvoid($_exitcode)
    echo torchglass: the program ran no CPU kernel of Inductor's. A matrix product, for one, goes to a library.\n
  end
end

# Exit as the program did, and with 0 if it is cut short.
define hook-quit
  set confirm off
  if !$_isvoid($_exitcode)
    quit $_exitcode
  end
  if !$_isvoid($_exitsignal)
    quit 128 + $_exitsignal
  end
end
