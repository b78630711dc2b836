"""Three threads that compute in Python for so many seconds, and so queue for the GIL."""
import sys
import threading
import time


def compute():
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        sum(range(1000))


for _ in range(3):
    threading.Thread(target=compute).start()
