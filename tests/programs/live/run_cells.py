"""Runs each argument as a cell of the Jupyter kernel `cutrace`. Cell N's output goes to cell-N."""

import sys

from jupyter_client.manager import start_new_kernel


def show(message, file):
    content = message["content"]
    if message["msg_type"] == "stream":
        file.write(content["text"])
    elif message["msg_type"] == "error":
        print("raised", content["ename"], file=file)


manager, client = start_new_kernel(kernel_name="cutrace", startup_timeout=120)
try:
    for number, source in enumerate(sys.argv[1:], 1):
        with open(f"cell-{number}", "w") as file:
            # By default the kernel drops a cell that arrives just after another's error.
            client.execute_interactive(
                source,
                stop_on_error=False,
                timeout=60,
                output_hook=lambda message, file=file: show(message, file),
            )
finally:
    client.stop_channels()
    # Jupyter kills a kernel that takes long to end, as cutrace can on a crowded machine.
    manager.shutdown_wait_time = 120
    manager.shutdown_kernel()
