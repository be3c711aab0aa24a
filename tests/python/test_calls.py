"""`status`, `infer` and `push` while the appliance is well, and the errors that they give."""

import concurrent.futures
import multiprocessing
import os
import traceback
from unittest import mock

from support import DEADLINE, TOKEN, Link, TestCase, answer, picture, tasuki


class Calls(TestCase):
    def test_status_names_the_models_and_cameras(self):
        status = self.client(self.appliance()).status()
        self.assertEqual(set(status["models"]), {"served", "watcher", "ticker"})
        self.assertEqual(set(status["cameras"]), {"bars", "door"})

    def test_infer_takes_any_bytes_but_not_a_file_name(self):
        client = self.client(self.appliance())
        for kind in [bytes, bytearray, memoryview]:
            result = client.infer("served", kind(picture(80, 60)))
            self.assertEqual((result["model"], result["camera"], result["width"]), ("served", None, 80))
        with self.assertRaisesRegex(TypeError, "bytes of a picture file, not str"):
            client.infer("served", "street.jpg")

    def test_each_pushed_frame_gives_one_result_with_its_own_time(self):
        client = self.client(self.appliance())
        stream = self.closing(client.stream("watcher", "result"))
        for second in range(5):
            taken = client.push("door", picture(), time=1_700_000_000.25 + second)
            self.assertEqual(taken, {"camera": "door", "width": 64, "height": 48})
        times = [next(stream)["time"] for _ in range(5)]
        self.assertEqual(times, [f"2023-11-14T22:13:2{second}.250Z" for second in range(5)])

    def test_a_frame_may_be_as_large_as_a_cameras(self):
        taken = self.client(self.appliance()).push("door", picture(1280, 720))
        self.assertEqual((taken["width"], taken["height"]), (1280, 720))

    def test_threads_that_share_a_client_get_their_own_answers(self):
        client = self.client(self.appliance())
        widths = list(range(16, 116))
        with concurrent.futures.ThreadPoolExecutor(8) as threads:
            results = threads.map(lambda width: client.infer("served", picture(width)), widths)
            self.assertEqual([result["width"] for result in results], widths)

    def test_calls_share_a_connection_but_a_forked_process_has_its_own(self):
        link = self.closing(Link(self.appliance()))
        client = self.client(link)
        with mock.patch("tasuki._MAX_IDLE", DEADLINE):
            client.status()
            client.infer("served", picture())
            self.assertEqual(len(link.connections), 1)
            child = multiprocessing.get_context("fork").Process(target=client.status)
            child.start()
            child.join()
        self.assertEqual((child.exitcode, len(link.connections)), (0, 2))

    def test_proxy_variables_do_not_divert_a_call(self):
        appliance = self.appliance()
        proxy = self.scripted(answer(200, "{}"))
        variables = {name: "http://" + proxy.address for name in ["http_proxy", "HTTP_PROXY", "all_proxy"]}
        with mock.patch.dict(os.environ, variables, no_proxy="", NO_PROXY=""):
            self.assertIn("models", self.client(appliance).status())
        self.assertEqual(proxy.paths, [])


class Errors(TestCase):
    def test_a_refusal_has_the_appliances_status_and_message(self):
        client = self.client(self.appliance())
        cases = [
            (404, "no model", client.infer, "nobody", picture()),
            (400, "the body", client.infer, "served", b"not a picture"),
            (413, "larger than", client.infer, "served", bytes(33 << 20)),
            (404, "camera", client.push, "nowhere", picture()),
            (400, "push://", client.push, "bars", picture()),
            (400, "time", client.push, "door", picture(), float("nan")),
            (400, "nobody", client.stream, "nobody"),
        ]
        for status, words, function, *arguments in cases:
            with self.subTest(function=function.__name__, words=words):
                error = self.refusal(function, *arguments)
                self.assertEqual(error.status, status)
                self.assertIn(words, error.message)
                self.assertNotIn('{"error"', error.message)
                self.assertEqual(str(error), f"{error.message} (HTTP {status})")
        self.assertEqual(client.infer("served", picture())["width"], 64)

    def test_names_are_quoted(self):
        server = self.scripted(*[answer(404, "")] * 3)
        client = self.client(server)
        name = "a/b?c&d#é"
        quoted = "a%2Fb%3Fc%26d%23%C3%A9"
        self.refusal(client.infer, name, picture())
        self.refusal(client.push, name, picture())
        self.refusal(client.stream, name)
        paths = [f"/api/models/{quoted}/infer", f"/api/cameras/{quoted}/frame", f"/api/stream?model={quoted}"]
        self.assertEqual(server.paths, paths)

    def test_a_wrong_token_is_refused_and_never_shown(self):
        client = self.client(self.appliance(), token="wrong-" + TOKEN)
        for call in [client.status, client.stream, lambda: client.push("door", picture())]:
            error = self.refusal(call)
            self.assertEqual(error.status, 401)
            self.assertIn("token_file", error.message)
            self.assertNotIn(TOKEN, repr(error) + str(error) + repr(client))

    def test_a_malformed_token_or_address_is_refused_without_showing_the_token(self):
        for arguments in [("box", TOKEN + "\nmore"), ("box", TOKEN + "é"), (f"http://any:{TOKEN}@box:8420",)]:
            with self.assertRaises(ValueError) as caught:
                tasuki.Client(*arguments)
            self.assertNotIn(TOKEN, "".join(traceback.format_exception(ValueError, caught.exception, None)))

    def test_a_refusal_is_read_even_if_it_cuts_the_upload_short(self):
        server = self.scripted(answer(413, '{"error": "too large"}', "Content-Length: 22"), reads_bodies=False)
        error = self.refusal(self.client(server).push, "door", bytes(64 << 20))
        self.assertEqual((error.status, error.message), (413, "too large"))

    def test_another_kind_of_server_gives_a_clear_error(self):
        client = self.client(self.scripted(answer(200, "<html>"), answer(200, "<html>")))
        self.assertIn("Is that tasuki's address?", self.refusal(client.status).message)
        self.assertIn("Is that tasuki's address?", self.refusal(client.stream).message)


class Arguments(TestCase):
    def test_an_address_may_be_a_url_and_a_token_may_be_as_its_file_has_it(self):
        appliance = self.appliance()
        token = (appliance.folder / "token").read_text()
        with tasuki.Client(f"http://{appliance.address}/", token) as client:
            self.assertIn("models", client.status())

    def test_forms_of_address(self):
        for given, meant in [("box", "box:8420"), ("http://box.lan:80", "box.lan:80"), ("[::1]:9000", "[::1]:9000")]:
            self.assertEqual(repr(tasuki.Client(given)), f"Client('{meant}')")
        for wrong in ["", ":8420", "box:0", "box:65536", "box:http", "https://box", "http://box/api"]:
            with self.subTest(wrong), self.assertRaisesRegex(ValueError, "HOST:PORT"):
                tasuki.Client(wrong)
