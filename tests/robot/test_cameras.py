import contextlib
import http.server
import sys
import threading
import time
import types

import cv2
import numpy as np
import pytest

from aric_jax.formats.camera import Camera, Intrinsics
from aric_robot import RobotFault
from aric_robot.drivers.camera import Eye, undistorted
from aric_robot.drivers.interfaces import Lens, Shot


@pytest.fixture
def stream():
    """A network camera on loopback, which films a colour that the test sets."""
    scene = types.SimpleNamespace(rgb=(200, 30, 30), frozen=False)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            random = np.random.default_rng(0)
            with contextlib.suppress(OSError):
                while True:
                    noise = 0 if scene.frozen else random.integers(0, 9, (48, 64, 1))
                    data = cv2.imencode(".jpg", (np.full((48, 64, 3), scene.rgb[::-1]) + noise).astype(np.uint8))[
                        1
                    ].tobytes()
                    self.wfile.write(
                        b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(data), data)
                    )
                    time.sleep(0.015)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        scene.url = f"http://127.0.0.1:{server.server_port}/video.mjpg"
        yield scene
        server.shutdown()


def test_an_opencv_camera_skips_its_queue_and_is_caught_frozen(stream):
    with contextlib.closing(Eye("top", Camera(driver="opencv", device=stream.url, depth=False), None)) as eye:
        assert eye.read().rgb.mean(axis=(0, 1)) == pytest.approx([204, 34, 34], abs=6)
        time.sleep(0.6)  # red frames pile up
        stream.rgb = (30, 30, 200)
        assert eye.read().rgb.mean(axis=(0, 1)) == pytest.approx([34, 34, 204], abs=6)
        stream.frozen = True
        eye.read()
        with pytest.raises(RobotFault, match="camera 'top': it is frozen"):
            eye.read()


def test_distortion_is_removed():
    lens = Lens(Intrinsics(w=640, h=480, fl_x=500, fl_y=510, cx=330, cy=236), (0.2, -0.1, 0.002, 0.001))
    x, y = 0.45, -0.3
    radial = 1 + 0.2 * (x * x + y * y) - 0.1 * (x * x + y * y) ** 2
    seen_x = x * radial + 2 * 0.002 * x * y + 0.001 * (3 * x * x + y * y)
    seen_y = y * radial + 0.002 * (x * x + 3 * y * y) + 2 * 0.001 * x * y
    rows, columns = np.indices((480, 640)) + 0.5
    spot = np.exp(-((columns - 500 * seen_x - 330) ** 2 + (rows - 510 * seen_y - 236) ** 2) / 18)
    flat = undistorted(Shot(np.repeat(255 * spot[..., None], 3, 2).astype(np.uint8), None, 0), lens).rgb[..., 0]
    centre = [(flat * axis).sum() / flat.sum() for axis in (columns, rows)]
    assert centre == pytest.approx([500 * x + 330, 510 * y + 236], abs=0.1)


@pytest.fixture
def realsense(monkeypatch):
    """librealsense's own software device, with a D405's depth unit, and colour and depth lenses that differ.

    A pipeline cannot find such a device, so the library's syncer stands in for that one class.
    """
    rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
    device, syncer, stop, profiles = rs.software_device(), rs.syncer(4), threading.Event(), []
    for uid, (kind, form, depth, focal) in enumerate(
        [(rs.stream.depth, rs.format.z16, 2, 400), (rs.stream.color, rs.format.rgb8, 3, 600)]
    ):
        lens, video = rs.intrinsics(), rs.video_stream()
        lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = 640, 480, focal, focal, 322, 238
        lens.model, lens.coeffs = rs.distortion.inverse_brown_conrady, [-0.05 * uid, 0.06 * uid, 0.0005 * uid, 0, 0]
        video.type, video.fmt, video.bpp, video.uid, video.intrinsics = kind, form, depth, uid, lens
        video.width, video.height, video.fps = 640, 480, 60
        sensor = device.add_sensor(str(kind))
        profiles.append((sensor, sensor.add_video_stream(video, True).as_video_stream_profile(), depth))
    profiles[0][0].add_read_only_option(rs.option.depth_units, 0.0001)
    same = rs.extrinsics()
    same.rotation, same.translation = [1, 0, 0, 0, 1, 0, 0, 0, 1], [0, 0, 0]
    profiles[0][1].register_extrinsics_to(profiles[1][1], same)
    device.create_matcher(rs.matchers.default)
    for sensor, profile, _ in profiles:
        sensor.open(profile)
        sensor.start(syncer)

    def both(timeout):
        while len(frames := syncer.wait_for_frames(timeout)) < 2:
            pass
        return frames

    started = types.SimpleNamespace(get_stream=lambda kind: profiles[1][1])
    pipeline = types.SimpleNamespace(start=lambda config: started, wait_for_frames=both, stop=lambda: None)
    monkeypatch.setattr(rs, "pipeline", lambda: pipeline)
    monkeypatch.setattr("aric_robot.drivers.realsense.plugged_in", lambda: {"012345": "D405"})
    depth = np.full((480, 640), 5000, np.uint16)
    depth[:, 422:] = 3000

    def film():
        for number in range(10**6):
            for (sensor, profile, size), pixels in zip(
                profiles, (depth, np.full((480, 640, 3), (200, number % 99, 9), np.uint8)), strict=True
            ):
                frame = rs.software_video_frame()
                frame.pixels = pixels
                frame.bpp = size
                frame.stride = 640 * size
                frame.profile = profile
                frame.depth_units = 0.0001
                frame.timestamp = number * 1000 / 60
                frame.frame_number = number
                frame.domain = rs.timestamp_domain.hardware_clock
                sensor.on_video_frame(frame)
            if stop.wait(1 / 60):
                return

    (thread := threading.Thread(target=film)).start()
    yield rs, profiles[1][1].get_intrinsics()
    stop.set()
    thread.join()


def test_a_realsense_gives_aligned_metres_and_its_own_lens(realsense):
    from aric_robot.drivers.realsense import RealSense

    rs, colour_lens = realsense
    with pytest.raises(RobotFault, match="012345"):
        RealSense(Camera(driver="realsense", device=5349), None)
    with contextlib.closing(RealSense(Camera(driver="realsense", device="012345"), None)) as camera:
        shot, (intrinsics, distortion) = camera.read(), camera.factory_lens
        assert camera.read().stamp > shot.stamp + 0.05
    assert shot.rgb[0, 0, 0] == 200 and shot.depth[238, [460, 485]] == pytest.approx([0.5, 0.3])
    point = [0.2, -0.15, 0.5]
    ours = cv2.projectPoints(np.array([point]), np.zeros(3), np.zeros(3), intrinsics.opencv, np.array(distortion))[0]
    assert ours.ravel() == pytest.approx(rs.rs2_project_point_to_pixel(colour_lens, point), abs=0.02)


def test_a_kinect_skips_its_queue_and_gives_rgb_and_metres(monkeypatch):
    """pyk4a cannot be built without Microsoft's SDK, so a stand-in has the calls that its source shows."""

    class Device:
        serial, queued, taken = "000123", 0, 0
        calibration = types.SimpleNamespace(
            get_camera_matrix=lambda camera: np.array([[600, 0, 639.5], [0, 600, 359.5], [0, 0, 1]]),
            get_distortion_coefficients=lambda camera: np.zeros(8),
        )

        def __init__(self, config=None, device_id=0):
            self.open = self.close = self.start = self.stop = lambda: None

        def get_capture(self, timeout):
            old, Device.queued, Device.taken = Device.queued > 0, Device.queued - 1, Device.taken + 1
            time.sleep(0 if old else 0.01)
            bgra = np.full((720, 1280, 4), (Device.taken, 0, 10 if old else 200, 255), np.uint8)
            return types.SimpleNamespace(
                color=bgra, transformed_depth=np.full((720, 1280), 750, np.uint16), color_timestamp_usec=Device.taken
            )

    names = types.SimpleNamespace(COLOR=1, COLOR_BGRA32=3)
    library = types.SimpleNamespace(
        __spec__=object(),
        PyK4A=Device,
        Config=dict,
        connected_device_count=lambda: 1,
        CalibrationType=names,
        ImageFormat=names,
        ColorResolution={"RES_720P": 1},
        DepthMode={"NFOV_UNBINNED": 2},
    )
    monkeypatch.setitem(sys.modules, "pyk4a", library)
    eye = Eye("top", Camera(driver="kinect"), None)
    Device.queued = 7
    shot = eye.read()
    assert shot.rgb[0, 0, 0] == 200 and shot.depth[0, 0] == pytest.approx(0.75) and eye.lens.intrinsics.cx == 640
    del sys.modules["aric_robot.drivers.kinect"]
