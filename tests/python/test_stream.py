"""`stream`, which must go on through faults and say where it has a gap."""

import signal
from unittest import mock

from support import Link, TestCase, answer, in_background, next_gap, picture, wait_until

EVENT_STREAM = "Content-Type: text/event-stream"


class Streams(TestCase):
    def test_a_frame_that_is_pushed_right_after_the_call_is_not_missed(self):
        client = self.client(self.appliance())
        # This is more than the 16 streams that may be open at once, so closing must give each one's place back.
        for second in range(20, 40):
            with client.stream(model="watcher", type="result") as stream:
                client.push("door", picture(), time=1_699_999_980 + second)
                self.assertEqual(next(stream)["time"], f"2023-11-14T22:13:{second}.000Z")

    def test_a_list_of_models_gives_the_results_of_each(self):
        client = self.client(self.appliance())
        stream = self.closing(client.stream(["ticker", "watcher"], ["result"]))
        client.push("door", picture())
        models = set()
        while len(models) < 2:
            models.add(next(stream)["model"])
        self.assertEqual(models, {"ticker", "watcher"})

    def test_it_goes_on_after_a_stop_or_a_crash_and_marks_the_gap(self):
        appliance = self.appliance()
        # A stream that is open does not give up, whatever the client's retry_timeout is.
        stream = self.closing(self.client(appliance, retry_timeout=0).stream("ticker", "result"))
        boots = [next(stream)["boot"]]
        for how in [signal.SIGTERM, signal.SIGKILL]:
            appliance.stop(how)
            with self.assertLogs("tasuki", "WARNING") as log:
                gap = in_background(next_gap, stream)
                wait_until(lambda: log.records, "reconnecting has failed once")
            appliance.start()
            self.assertIsNone(gap.result()["count"])
            self.assertIn("the connection was lost", gap.result()["reason"])
            boots.append(next(stream)["boot"])
        self.assertEqual(len(set(boots)), 3)

    def test_it_goes_on_after_a_link_has_died_in_silence(self):
        link = self.closing(Link(self.appliance()))
        with mock.patch("tasuki._MAX_SILENCE", 1):
            stream = self.closing(self.client(link).stream("ticker", "result"))
        link.fall_silent()
        self.assertIn("timed out", next_gap(stream)["reason"])
        self.assertEqual(next(stream)["model"], "ticker")

    def test_a_reload_leaves_no_gap(self):
        appliance = self.appliance()
        client = self.client(appliance)
        stream = self.closing(client.stream("ticker", "result"))
        first = next(stream)["seq"]
        config = appliance.folder / "tasuki.toml"
        config.write_text(config.read_text().replace("fps = 20", "fps = 25"))
        appliance.reload()
        wait_until(lambda: client.status()["models"]["ticker"]["target_fps"] == 25, "the reload has been applied")
        last = client.status()["models"]["ticker"]["results"] + 3
        expected = list(range(first + 1, last))
        self.assertEqual([next(stream).get("seq") for _ in expected], expected)

    def test_a_changed_token_is_an_error_and_the_stream_can_be_read_again_once_it_is_back(self):
        appliance = self.appliance()
        client = self.client(appliance)
        stream = self.closing(client.stream("ticker", "result"))
        token_file = appliance.folder / "token"
        token = token_file.read_text()
        token_file.write_text("another-" + token)
        appliance.reload()
        self.assertEqual(self.refusal(list, stream).status, 401)
        appliance.stop()
        token_file.write_text(token)
        appliance.start()
        self.assertEqual([next(stream)["type"], next(stream)["type"]], ["dropped", "result"])

    def test_half_a_message_is_a_gap_and_the_appliances_own_gaps_are_passed_on(self):
        server = self.scripted(
            answer(200, ':\n\ndata: {"seq": 0}\n\ndata: {"seq"', EVENT_STREAM),
            answer(200, 'data: {"type": "dropped", "count": 7}\n\n', EVENT_STREAM),
        )
        stream = self.closing(self.client(server).stream())
        self.assertEqual(next(stream), {"seq": 0})
        self.assertIsNone(next(stream)["count"])
        self.assertEqual(next(stream), {"type": "dropped", "count": 7})

    def test_closing_ends_a_stream_that_another_thread_waits_for(self):
        link = self.closing(Link(self.appliance()))
        # Neither a comment nor a timeout will wake the reader, so only the closing can.
        with mock.patch("tasuki._MAX_SILENCE", 3600):
            stream = self.client(link).stream("watcher", "result")
        link.fall_silent()
        messages = in_background(list, stream)
        wait_until(stream._reading.locked, "the other thread reads")
        stream.close()
        self.assertEqual(messages.result(), [])

    def test_closing_ends_a_stream_that_is_reconnecting(self):
        appliance = self.appliance()
        stream = self.closing(self.client(appliance).stream("watcher", "result"))
        appliance.stop()
        with self.assertLogs("tasuki", "WARNING") as log:
            messages = in_background(list, stream)
            wait_until(lambda: log.records, "reconnecting has failed once")
        stream.close()
        self.assertEqual(messages.result(), [])
