"""The server under load on loopback, beside direct calls. The clients share its cores."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from typing import Any

import held_out
import psutil

import sinai_spans
from sinai_spans.cli import shell

app = shell.new_app("")
CLIENTS, FLOOD = 32, 600
Ask = Callable[[str | None], Awaitable[int]]


@app.command()
def main(data: Path, requests: int = 100_000) -> None:
    texts = list(held_out.long_stream(data, requests))
    command = [sys.executable, "-m", "sinai_spans", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            port = int(server.stderr.readline().rpartition(":")[2])
            figures = asyncio.run(measure(port, psutil.Process(server.pid), texts))
        finally:
            server.terminate()
    shell.print_json(figures | {"requests": requests, "hardware": held_out.machine()})


@asynccontextmanager
async def client(port: int) -> AsyncIterator[Ask]:
    """One kept connection. A text is sent to /v1/detect, and None asks /health."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def ask(text: str | None) -> int:
        body = b"" if text is None else json.dumps({"text": text}).encode()
        line = b"GET /health" if text is None else b"POST /v1/detect"
        writer.write(b"%b HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (line, len(body), body))
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        return int(head.split()[1])

    try:
        yield ask
    finally:
        writer.close()


async def crowd(port: int, clients: int, texts: Iterator[str]) -> Counter[int]:
    async def one() -> list[int]:
        async with client(port) as ask:
            return [await ask(text) for text in texts]

    return Counter(status for found in await asyncio.gather(*(one() for _ in range(clients))) for status in found)


async def timed(ask: Ask, text: str | None) -> float:
    began = time.perf_counter()
    assert await ask(text) == 200
    return 1000 * (time.perf_counter() - began)


async def meanwhile(port: int, load: Awaitable[Any], texts: Sequence[str | None]) -> tuple[Any, list[float]]:
    task, times = asyncio.ensure_future(load), list[float]()
    async with client(port) as ask:
        while not task.done():
            times.append(await timed(ask, texts[len(times) % len(texts)]))
            await asyncio.sleep(0.02)
    return task.result(), times


async def measure(port: int, server: Any, texts: list[str]) -> dict[str, Any]:
    detector, tenth = sinai_spans.load(), len(texts) // 10
    direct, served = [], []
    async with client(port) as ask:
        for text in texts[:1000]:
            began = time.perf_counter()
            detector.detect(text)
            direct.append(1000 * (time.perf_counter() - began))
            served.append(await timed(ask, text))

    began = time.perf_counter()
    for _ in detector.detect_many(texts[:tenth]):
        pass
    direct_rate, began, sizes = tenth / (time.perf_counter() - began), time.perf_counter(), []
    for start in range(0, 10 * tenth, tenth):
        assert await crowd(port, CLIENTS, iter(texts[start : start + tenth])) == {200: tenth}
        sizes.append(server.memory_info().rss / 2**20)
    rate = 10 * tenth / (time.perf_counter() - began)

    statuses, health = await meanwhile(port, crowd(port, FLOOD, iter(texts[:tenth])), [None])
    began, huge = time.perf_counter(), " ".join(texts[:5000])[: 2**20]
    answered, small = await meanwhile(port, crowd(port, 1, iter([huge])), texts)
    assert answered == {200: 1}
    return {
        "lone_ms": {"direct": median(direct), "served": median(served)},
        "per_second": {"detect_many": direct_rate, "served": rate},
        "mb_after_each_tenth": sizes,
        "flood": {"clients": FLOOD, "statuses": statuses, "slowest_health_ms": max(health)},
        "huge_post": {"seconds": time.perf_counter() - began, "median_ms": median(small), "slowest_ms": max(small)},
    }


if __name__ == "__main__":
    shell.run(app)
