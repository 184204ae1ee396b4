"""`quatrope serve` on loopback: the time that HTTP adds, and eight clients at once."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import psutil
from common import inputs, load, options, report, served, timed

import quatrope

CLIENTS, BLOCK = 8, 25


def main() -> None:
    given = options(__doc__, rows=250, requests={"type": int, "default": 2000})
    rows, pipe = load(given.data, "nr3d_dev", count=given.rows), quatrope.pipeline(given.model)
    bodies = [json.dumps({"scene": scene.to_dict(), "text": query.text}) for scene, query in rows]
    with served(given) as (process, post):
        single = [json.loads(post("/ground", body)) for body in bodies]
        direct = [pipe(scene=scene, text=query.text) for scene, query in rows]
        queries, times = inputs(rows), []
        # In blocks, since for a moment after a query its process's threads keep a core busy.
        for start in range(0, len(rows), BLOCK):
            block = slice(start, start + BLOCK)
            jobs = (map(pipe, queries[block]), map(partial(post, "/ground"), bodies[block]))
            times.append(timed(*(partial(list, job) for job in jobs), repeats=1))
        own, over_http = np.transpose(times) * 1000 / BLOCK
        report("a warm query, its scene in the request", milliseconds=own.mean(), added=(over_http - own).mean())

        peaks, same, start = [], 0, time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as clients:
            for part in np.array_split(np.arange(given.requests) % len(rows), 4):
                answers = clients.map(lambda row: json.loads(post("/ground", bodies[row])), part)
                same += sum(answer == single[row] for row, answer in zip(part, answers, strict=True))
                peaks.append(round(psutil.Process(process.pid).memory_info().rss / 1e6))
        report(
            f"{CLIENTS} clients",
            requests=given.requests,
            as_single_calls=same,
            first_as_the_pipeline=sum(a["object_ids"] == b["object_ids"] for a, b in zip(single, direct, strict=True)),
            a_second=given.requests / (time.perf_counter() - start),
            megabytes_after_each_quarter=peaks,
        )


if __name__ == "__main__":
    main()
