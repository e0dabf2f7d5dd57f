"""A benchmark: how long a report of 100 runs takes to open. It needs the pages that `.ci/run pages` made.

ROOFTEST_PAGES=target/pages PYTHONPATH=target/ci-tools/playwright python3 tests/pages/opening.py
"""

import time
import unittest

import browser

TRIES = 7


class Opening(browser.PageTest):
    def runTest(self):
        for _ in range(TRIES):
            self.page.goto("about:blank")
            started = time.monotonic()
            self.show("hundred")
            for _ in range(2):
                self.page.evaluate("() => new Promise((done) => requestAnimationFrame(done))")
            print(f"{time.monotonic() - started:.2f} s")
        self.assertEqual(self.count("#runs tbody tr"), 100)


if __name__ == "__main__":
    unittest.main()
