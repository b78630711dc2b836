"""Three threads that compute in Python, and so queue for the GIL, and one that idles."""
import threading


def compute():
    while True:
        sum(range(1000))


for work in (compute, compute, compute, threading.Event().wait):
    threading.Thread(target=work).start()
print("ready", flush=True)
