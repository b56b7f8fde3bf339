"""The faults. Each kind is dealt from a shuffled deck, so that even a short run meets different ones."""

import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

WRITE_FAULTS = ("409", "410", "429", "500", "500 after landing", "lost reply", "lost request", "late request")
SENDER_FAULTS = ("sender killed", "sender stalled")
READ_FAULTS = ("410", "429", "500", "lost reply")
OUTAGES = ("worker killed", "worker stalled", "Redis restarted", "PostgreSQL restarted")
LATEST_SECONDS = 8
SPOILED = {"": 2, "hook ": 2, "silence ": 4, "pager ": 4, "forge ": 4}
"""One write in so many meets a fault, by its target. Each fault of the last three backs off all writes there."""


class Deck:
    def __init__(self, seed, cards):
        self._random, self._cards, self._left = random.Random(f"{seed}{cards}"), cards, []

    def draw(self):
        self._left = self._left or self._random.sample(self._cards, len(self._cards))
        return self._left.pop()


class Chaos:
    """`stall` is the longest that a worker is frozen, in seconds."""

    def __init__(self, seed, upgate, postgres, redis, *, stall, write_faults):
        self.upgate, self.postgres, self.redis, self.stall = upgate, postgres, redis, stall
        self.dealt = Counter()
        self.on = False
        self._random = random.Random(seed)
        self._writes = {
            target: Deck(seed, write_faults + (None,) * (one_in - 1) * len(write_faults))
            for target, one_in in SPOILED.items()
        }
        self._reads = Deck(seed, READ_FAULTS + (None,) * 600)
        self._outages = Deck(seed, OUTAGES)
        self._lock, self._outage_lock, self._held = threading.RLock(), threading.Lock(), threading.Condition()
        self._threads = []

    def meddle(self, exchange, target=""):
        writing = exchange.command != "GET"
        with self._lock:
            fault = (self._writes[target] if writing else self._reads).draw() if self.on else None
            if fault:
                self.dealt[f"{target}{'write' if writing else 'read'}: {fault}"] += 1
        if fault and fault.isdigit():
            exchange.refuse(int(fault))
        elif fault == "late request":
            self._aside(self._deliver_late, exchange).join()
        elif fault != "lost request":
            if fault in SENDER_FAULTS and (sender := self._sender(exchange)):
                self._kill(sender) if fault == "sender killed" else self._freeze(sender)
            response = exchange.forward()
            if fault in ("500 after landing", "lost reply"):
                response.close()
                if fault != "lost reply":
                    exchange.refuse(500)
            else:
                exchange.reply(response)

    def held(self):
        """The worst moment for a late request to arrive."""
        with self._held:
            self._held.notify_all()

    def strike(self):
        """Begin an outage, which ends by itself."""
        with self._lock:
            outage, worker = self._outages.draw(), self._random.choice(self._workers())
            self.dealt[outage] += 1
        if outage == "worker killed":
            self._kill(worker)
        elif outage == "worker stalled":
            self._freeze(worker)
        else:
            service = self.redis if outage == "Redis restarted" else self.postgres
            self._aside(self._restart, service, self._random.uniform(0, self.stall / 3))

    def end(self):
        self.on = False
        self.held()
        for thread in self._threads:
            thread.join()

    def _deliver_late(self, exchange):
        with self._held:
            self._held.wait(min(LATEST_SECONDS, self.stall))
        response = exchange.forward()
        with suppress(OSError):
            exchange.reply(response)

    def _restart(self, service, seconds):
        with self._outage_lock:
            service.stop()
            time.sleep(seconds)
            service.start()

    def _kill(self, name):
        with self._lock:
            self.upgate.kill(name)
            self.upgate.start(name, "worker")
            self._aside(self._supervise, name, self.upgate.processes[name])

    def _supervise(self, name, child):
        """PostgreSQL may crash under a worker that is starting. One that ends later is left dead, to fail the run."""
        while child.poll() is None and self.upgate.processes.get(name) is child and not self.upgate.has_started(name):
            time.sleep(0.2)
        with self._lock:
            if self.on and self.upgate.processes[name] is child and not self.upgate.has_started(name):
                self.dealt["worker could not start"] += 1
                self._kill(name)

    def _freeze(self, name):
        with self._lock:
            child, seconds = self.upgate.processes[name], self._random.uniform(0.5, self.stall)
            child.send_signal(signal.SIGSTOP)
        self._aside(lambda: (time.sleep(seconds), child.send_signal(signal.SIGCONT)))

    def _aside(self, work, *arguments):
        thread = threading.Thread(target=work, args=arguments, daemon=True)
        thread.start()
        self._threads.append(thread)
        return thread

    def _workers(self):
        return sorted(name for name in self.upgate.processes if name.startswith("worker"))

    def _sender(self, exchange):
        """Which of our workers holds the other end of this connection."""
        port = f":{exchange.client_address[1]:04X}"
        with self._lock:
            for name in self._workers():
                process = Path(f"/proc/{self.upgate.processes[name].pid}")
                with suppress(OSError):
                    rows = map(str.split, (process / "net/tcp").read_text().splitlines())
                    sockets = {f"socket:[{row[9]}]" for row in rows if row[1].endswith(port)}
                    if any(Path(os.path.realpath(fd)).name in sockets for fd in (process / "fd").iterdir()):
                        return name
            self.dealt["sender not found"] += 1
        return None
