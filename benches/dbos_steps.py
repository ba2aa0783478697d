"""Runs workflows of 100 steps in DBOS for a while, and prints the steps done a second."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS

STEPS = 100


@DBOS.step()
def work(index: int) -> int:
    return index


@DBOS.workflow()
def run() -> None:
    for index in range(STEPS):
        work(index)


def keep_going(until: float) -> int:
    steps = 0
    while time.monotonic() < until:
        run()
        steps += STEPS
    return steps


def main(url: str, seconds: float, threads: int) -> None:
    DBOS(
        config={
            "name": "steps",
            "system_database_url": url,
            "sys_db_pool_size": threads,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    run()
    began = time.monotonic()
    with ThreadPoolExecutor(threads) as pool:
        steps = sum(pool.map(keep_going, [began + seconds] * threads))
    print(steps / (time.monotonic() - began))
    DBOS.destroy()


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
