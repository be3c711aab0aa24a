"""What is tried again after a fault, and what must not be."""

import os
import signal
from unittest import mock

from support import DEADLINE, Link, TestCase, answer, in_background, picture, tasuki, wait_until


class Retries(TestCase):
    def test_a_kept_connection_that_was_closed_is_not_used_for_a_frame(self):
        appliance = self.appliance()
        client = self.client(appliance, retry_timeout=0)
        with mock.patch("tasuki._MAX_IDLE", DEADLINE):
            client.status()
            appliance.stop(signal.SIGKILL)
            appliance.start()
            self.assertEqual(client.push("door", picture())["camera"], "door")

    def test_a_connection_that_has_been_idle_for_long_is_not_trusted(self):
        link = self.closing(Link(self.appliance()))
        client = self.client(link, retry_timeout=0)
        client.status()
        link.fall_silent()
        with mock.patch("tasuki._MAX_IDLE", 0):
            self.assertEqual(client.push("door", picture())["camera"], "door")

    def test_calls_wait_for_an_appliance_that_restarts(self):
        appliance = self.appliance()
        client = self.client(appliance)
        boot = client.status()["boot"]
        appliance.stop()
        with self.assertLogs("tasuki", "WARNING") as log:
            status = in_background(client.status)
            result = in_background(client.infer, "served", picture())
            taken = in_background(client.push, "door", picture())
            wait_until(lambda: len(log.records) == 3, "each call has failed once")
        appliance.start()
        self.assertNotEqual(status.result()["boot"], boot)
        self.assertEqual(result.result()["model"], "served")
        self.assertEqual(taken.result()["camera"], "door")

    def test_an_appliance_that_stays_away_gives_an_error_with_its_address(self):
        appliance = self.appliance()
        appliance.stop()
        client = self.client(appliance, retry_timeout=0.1)
        for call in [client.status, client.stream, lambda: client.push("door", picture())]:
            error = self.refusal(call)
            self.assertIsInstance(error, tasuki.Unreachable)
            self.assertIsNone(error.status)
            self.assertIn(f"cannot reach tasuki at {appliance.address}", str(error))

    def test_an_appliance_that_hangs_gives_an_error(self):
        appliance = self.appliance()
        client = self.client(appliance, timeout=0.1, retry_timeout=0.1)
        appliance.process.send_signal(signal.SIGSTOP)
        os.waitpid(appliance.process.pid, os.WUNTRACED)
        self.assertIsInstance(self.refusal(client.status), tasuki.NoAnswer)

    def test_infer_is_repeated_when_its_answer_is_lost(self):
        link = self.closing(Link(self.appliance()))
        link.loses_next_answer = True
        self.assertEqual(self.client(link).infer("served", picture())["model"], "served")
        self.assertEqual(len(link.connections), 2)

    def test_a_frame_whose_answer_is_lost_is_reported_and_counts_once(self):
        appliance = self.appliance()
        stream = self.closing(self.client(appliance).stream("watcher", "result"))
        link = self.closing(Link(appliance))
        client = self.client(link)
        client.push("door", picture(), time=1_700_000_000)
        link.loses_next_answer = True
        self.assertIsInstance(self.refusal(client.push, "door", picture(), time=1_700_000_001), tasuki.NoAnswer)
        client.push("door", picture(), time=1_700_000_002)
        times = [next(stream)["time"] for _ in range(3)]
        self.assertEqual(times, [f"2023-11-14T22:13:2{second}.000Z" for second in range(3)])

    def test_a_frame_that_was_not_taken_is_sent_again(self):
        server = self.scripted(
            answer(429, '{"error": "full"}', "Retry-After: 0"),
            answer(503, '{"error": "stopping"}'),
            answer(200, '{"camera": "door"}'),
        )
        self.assertEqual(self.client(server).push("door", picture(), time=5), {"camera": "door"})
        self.assertEqual(server.paths, ["/api/cameras/door/frame?time=5.000000"] * 3)

    def test_a_proxy_that_got_no_answer_is_asked_again_but_not_for_a_frame(self):
        server = self.scripted(answer(502, "Bad Gateway"), answer(502, "Bad Gateway"), answer(200, "{}"))
        client = self.client(server)
        self.assertEqual(self.refusal(client.push, "door", picture()).status, 502)
        self.assertEqual(client.status(), {})

    def test_a_retry_after_beyond_the_retry_timeout_is_left_to_the_caller(self):
        server = self.scripted(answer(429, '{"error": "full"}', "Retry-After: 3600"))
        error = self.refusal(self.client(server).infer, "served", picture())
        self.assertEqual((error.status, error.message, error.retry_after), (429, "full", 3600))
