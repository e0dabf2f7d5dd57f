"""Reports say first what failed, what changed and what loses time. records.py planted each."""

import math
import re

from browser import FOLDER, PageTest, number, record
from explorer import rooftest
from make import MARKUP


class Answers(PageTest):
    def follow(self, failure):
        self.page.locator(".failures li", has_text=failure).get_by_role("link").click()
        return self.page.locator(":focus")

    def test_a_failed_run_opens_with_its_outcome_questions_and_failures(self):
        self.show("failed")
        self.assertEqual(self.page.locator("section").first.get_attribute("id"), "outcome")
        self.assertIn("failed", self.texts("#outcome h2")[0])
        self.assertIn("failed.json · 2026-01-01 00:00 UTC", self.texts("#outcome .note")[0])
        self.assertEqual(self.texts("#outcome .tiles .verdict"), ["✗ failed"] * 4)
        failures = self.texts(".failures li")
        self.assertEqual(len(failures), 8)
        for failure, cause, next_step in zip(
            failures,
            ["9.00 GB/s", "20.0% slower", "element 7 is 0", "60.0% slower than predicted"],
            ["power mode", "rooftest compare", "rooftest selftest f32::gemv", "check gemm:m=16"],
            strict=False,
        ):
            self.assertRegex(failure, f"Cause: .*{cause}.*Next: .*{next_step}")
        self.assertLess(self.page.locator(".failures li").first.bounding_box()["y"], 400)
        self.assert_markup_is_text(".failures strong")
        self.assert_reads_well("failed")

    def test_each_failure_is_marked_and_linked(self):
        self.show("failed")
        rings = self.page.locator("#roofline .chart circle.failed")
        self.assertEqual((rings.count(), self.count("#roofline .failed-roof")), (5, 1))
        self.assertIn("✗4", self.texts("#roofline .label"))
        self.page.select_option("[name=format]", "int4")
        name = "cpu::f32::gemm::16x2048x4096::t1"
        point, ring = self.follow(name).bounding_box(), rings.first.bounding_box()
        self.assertEqual(self.texts("#tip strong"), [name])
        self.assertTrue(0 < point["y"] < 768 and 0 < point["x"] - ring["x"] < 10, (point, ring))
        self.page.reload()
        self.assertEqual(self.texts("#tip strong"), [name])
        self.follow("health::dram")
        self.assertEqual(self.texts("#tip strong"), ["dram"])
        self.assertIn("element 7 is 0", self.follow("element 7 is 0").text_content())
        self.follow("family::f16::gemv")
        self.assertEqual(self.count("#roofline .chart .solid"), 2)

    def test_a_run_without_a_verdict_says_why_and_what_next(self):
        self.show("launches")
        self.assertRegex(self.texts("#outcome")[0], "Why: .*no baseline.*Next: .*rooftest accept")

    def test_filters_are_kept_in_the_address(self):
        self.show("failed")
        self.page.select_option("[name=format]", "int8")
        self.page.select_option("[name=op]", "gemm")
        self.page.reload()
        self.assertEqual(len(self.rows("#verdicts table")), 2)
        self.page.go_back()
        self.page.wait_for_function("() => document.querySelector('[name=op]').value === ''")
        self.assertEqual(len(self.rows("#verdicts table")), 4)

    def test_two_runs_show_what_compare_does(self):
        self.show("two")
        sides = ["A: before.json · 2026-01-01 00:00 UTC", "B: after.json · 2026-01-02 00:00 UTC"]
        self.assertEqual(self.texts("#comparison > p")[:2], sides)
        files = [FOLDER / f"runs/{name}.json" for name in ["before", "after"]]
        comparison = rooftest("compare", *files)
        pairs = {pair["name"]: pair for pair in comparison["cases"]}
        changed = self.rows("#comparison > .scrolls table")
        self.assertEqual([row["B / A"] for row in changed], ["1.50×", "0.50×"])
        for row in changed + self.rows("#comparison details table"):
            pair = pairs.pop(row["case"])
            self.assertIn(pair["change"], row["change"])
            self.assert_shows(row["B"], pair["b_s"])
        self.assertEqual((pairs, self.texts("#comparison li")), ({}, comparison["only_in_a"]))
        self.assert_markup_is_text("#comparison td")
        self.assert_reads_well("two")

    def test_many_runs_show_the_run_where_a_family_changed(self):
        self.show("history")
        first, *others = self.rows("#history table")
        self.assertEqual(first["family"], "int8::gemv::t1")
        self.assertRegex(first["changed"], r"^\+(29|30|31)\.\d% at day-12.json$")
        self.assertEqual([row["changed"] for row in others], ["–"] * 9)
        self.assertEqual(self.count("#history .chart .mark"), 20)
        # The files were given in the order of their names, in which day-9 is the last.
        self.assertIn("day-19.json", self.texts("#outcome .note")[0])
        self.assert_markup_is_text("#history h3")
        self.assert_reads_well("history")
        self.page.get_by_role("link", name="f16::gemm::t1", exact=True).click()
        self.assertEqual(self.texts("#history figcaption"), ["f16::gemm::t1"])
        self.page.locator("#history").get_by_role("link", name="day-12.json").click()
        self.assertIn("day-12.json · 2026-01-13", self.texts("#outcome .note")[0])
        self.assertEqual(self.count("#roofline figure"), 1)
        self.page.select_option("[name=format]", "int4")
        self.assertEqual(len(self.rows("#history table")), 2)

    def test_a_hundred_runs_are_all_shown(self):
        self.show("hundred")
        self.assertEqual(self.count("#runs tbody tr"), 100)
        self.assertEqual(self.count("#roofline .chart .solid"), 200)
        self.assertIn("at day-60.json", self.rows("#history table")[0]["changed"])

    def test_launches_stand_at_each_level_and_are_ranked_by_their_loss(self):
        self.show("launches")
        cases = record("launches")["cases"]
        points = [
            (case["flops"] / level["bytes"], case["flops"] / case["measured_s"])
            for case in cases
            for level in case["imported"]["levels"]
            if level["bytes"]
        ]
        self.assertEqual(len(points), 9)
        self.assert_marks_at("#roofline", ".solid", points)
        ranking = [MARKUP, "add", "gemm"]
        rows = self.rows("#losses table")
        self.assertEqual([row["layer"] for row in rows], ranking)
        self.assertEqual([name[:2] for name in self.texts("#losses .bar")], ["#1", "#2", "#3"])
        self.assert_shows(rows[0]["lost"], cases[2]["imported"]["lost_s"])
        self.assertEqual(rows[0]["of L2"], "10.0%")
        self.assertIn("#1", self.texts("#roofline .label"))
        self.assertIn("no roof for L1.", self.texts("#roofline .note")[0])
        self.assert_markup_is_text("#losses td")
        self.assert_reads_well("launches")
        self.page.locator("#losses").get_by_role("link", name="gemm").click()
        self.assertEqual((self.count("#roofline :focus"), self.texts("#tip strong")), (1, ["gemm"]))

    def test_sensitivity_names_its_model_and_ranks_its_layers(self):
        self.show("sensitivity")
        self.assertEqual(self.texts("h1"), ["rooftest: sensitivity of weights"])
        layers = sorted(
            record("sensitivity")["layers"], key=lambda one: -one["output_error"]["mxfp4"]
        )
        names = [layer["name"] for layer in layers]
        self.assertEqual(names[0], "layers.0.down_proj.weight")
        self.assertEqual([row["layer"] for row in self.rows("#sensitivity table")], names)
        self.assertEqual(self.texts("#sensitivity .bar .name"), names)
        self.page.locator("#trade-off").get_by_role("button", name="threshold").click()
        thresholds = [row["threshold"] for row in self.rows("#trade-off table")]
        self.assertEqual(thresholds[0], "as stored")
        self.assertEqual(thresholds[1:], sorted(thresholds[1:], key=number))

    def test_a_verdict_sorts_by_how_bad_it_is(self):
        self.show("report")
        self.page.locator("#verdicts").get_by_role("button", name="verdict").click()
        verdicts = [row["verdict"] for row in self.rows("#verdicts table")]
        self.assertTrue("fail" in verdicts[0] and "skipped" in verdicts[-1], verdicts)

    def test_a_plan_shows_its_frontier_by_size_and_by_time(self):
        self.show("plan")
        planned = record("plan")
        self.assert_shows(self.tile("size"), planned["weight_bytes"])
        self.assert_shows(self.tile("with 8-bit activations"), planned["rounded_kl_mean"])
        self.assertIn("within 60.0 kB. Its matrices: ", self.texts(".note")[0])
        self.assertEqual(self.texts(".warning"), [f"Warning: {own}" for own in planned["warnings"]])
        rows = self.rows("#frontier table")
        for row, point in zip(rows, planned["frontier"], strict=True):
            self.assertEqual(row["name"], point["name"])
            self.assert_shows(row["time"], point["time_s"])
        self.assertEqual(self.count("#frontier .chart .solid"), 2 * len(rows))
        self.assert_is_accessible()
        self.assert_reads_well("plan")

    def test_a_lone_plan_has_no_chart_and_its_name_stays_text(self):
        self.show("lone")
        for part in ["h1", "#command pre"]:
            self.assertIn("<b id=injected>'", self.texts(part)[0])
        self.assertEqual([self.count(part) for part in [".chart", "#injected"]], [0, 0])
        self.assert_reads_well("lone")

    def test_an_axis_has_ticks_however_near_its_points_are(self):
        page = (FOLDER / "plan.html").read_text()
        near = re.sub(r'"time_s":[^,}]+', '"time_s":0.0175', page)
        (FOLDER / "near.html").write_text(near)
        self.show("near")
        ticks = self.texts("#frontier figure:last-child .tick[text-anchor=middle]")
        self.assertEqual(ticks[:2], ["16.5 ms", "17 ms"])

    def test_every_kind_of_page_is_accessible(self):
        for name in ["failed", "two", "history", "launches", "sensitivity", "unfit", "sparsity"]:
            with self.subTest(name):
                self.show(name)
                self.assert_is_accessible()

    def test_the_checker_sees_a_fault(self):
        self.show("counts")
        self.page.locator("h1").evaluate("(heading) => { heading.style.color = '#ddd' }")
        with self.assertRaisesRegex(AssertionError, "color-contrast"):
            self.assert_is_accessible()

    def test_the_keyboard_reaches_every_point_bar_and_row(self):
        self.show("failed")
        names = {row["case"] for row in self.rows("#verdicts table") if row["measured"] != "–"}
        for holder, expected in [
            ("#roofline .chart", names | {"dram", "L2", "fma_f32"}),
            ("#time .bars", {"gemv", "gemm"}),
            ("#verdicts .scrolls", names),
        ]:
            self.page.locator(holder).focus()
            self.page.keyboard.press("End")
            seen = []
            while len(seen) < 2 or seen[-1] != seen[-2]:
                seen += self.page.locator("#tip:visible strong").all_text_contents() or [None]
                self.page.keyboard.press("ArrowUp")
            self.assertLessEqual(expected, set(seen))
            self.page.keyboard.press("Escape")
            self.assertTrue(self.page.locator("#tip").is_hidden())


class Phone(PageTest):
    HAS_TOUCH = True

    def test_a_tap_gives_the_details_and_a_swipe_does_not(self):
        self.page.set_viewport_size({"width": 360, "height": 640})
        self.show("launches")
        mark = self.page.locator("#roofline .chart .solid").nth(5)
        mark.scroll_into_view_if_needed()
        box, tip = mark.bounding_box(), self.page.locator("#tip")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        scrolled = self.page.evaluate("scrollY")
        finger = self.page.context.new_cdp_session(self.page)
        for kind, drop in [("touchStart", 0), ("touchMove", 30), ("touchMove", 60)]:
            touch = {"type": kind, "touchPoints": [{"x": x, "y": y + drop}]}
            finger.send("Input.dispatchTouchEvent", touch)
            self.assertTrue(tip.is_hidden())
        finger.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
        self.page.wait_for_function("(before) => scrollY !== before", arg=scrolled)
        self.assertTrue(tip.is_hidden())

        # A finger misses by more than a mark's width.
        mark.tap(position={"x": 4, "y": 16}, force=True)
        self.assertEqual(self.texts("#tip:visible strong"), ["gemm"])
        self.assertTrue(math.isclose(tip.bounding_box()["width"], 360))
        self.page.screenshot(path=FOLDER / "tapped-phone.png")
        self.assert_is_accessible()
        seen = set()
        for _ in range(12):
            tip.get_by_role("button", name="Previous").tap()
            seen.update(self.texts("#tip strong"))
        self.assertLessEqual({"add", MARKUP}, seen)
        tip.get_by_role("button", name="Close").tap()
        self.assertTrue(tip.is_hidden())
