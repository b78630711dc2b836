"""Clients hand requests to a pool, which takes a lock for each. For each line on stdin it prints
how many have been served."""
import concurrent.futures
import json
import os
import sys
import threading

journal = os.open(os.devnull, os.O_WRONLY)
journal_lock = threading.Lock()
served = 0


def serve():
    global served
    entry = json.dumps([{"account": item, "note": str(item)} for item in range(100)])
    with journal_lock:
        os.write(journal, entry.encode())
        served += 1


def client():
    while True:
        pool.submit(serve).result()


pool = concurrent.futures.ThreadPoolExecutor(16)
for _ in range(8):
    threading.Thread(target=client, daemon=True).start()
print("ready", flush=True)
for _ in sys.stdin:
    print(served, flush=True)
