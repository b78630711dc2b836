"""Clients keep an executor busy, so that its workers often wake each other at its queue."""
import concurrent.futures
import json
import os
import sys
import threading

executor = concurrent.futures.ThreadPoolExecutor(16)
journal = os.open(os.devnull, os.O_WRONLY)
journal_lock = threading.Lock()


def serve():
    entry = json.dumps([{"account": item} for item in range(100)])
    with journal_lock:
        os.write(journal, entry.encode())


def client():
    while True:
        executor.submit(serve).result()


for _ in range(8):
    threading.Thread(target=client, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
