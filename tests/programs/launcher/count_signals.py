"""Creates the file `ready`, then prints the name of every signal that it gets, until SIGUSR2."""

import signal

wanted = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
open("ready", "w").close()
while (info := signal.sigtimedwait(wanted, 30)) and info.si_signo != signal.SIGUSR2:
    print(signal.Signals(info.si_signo).name, flush=True)
