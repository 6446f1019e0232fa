"""Runs the real command with a real subscriber, and prints what arrived. Needs a Python that has rclpy."""

import json
import subprocess
import sys
import time
from collections import defaultdict

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image

TOPICS = {"flux": Image, "snapshot_depth": Image, "camera_info": CameraInfo, "diagnostics": DiagnosticArray}


def describe(message):
    if isinstance(message, Image):
        values = np.frombuffer(message.data, "<f4").reshape(message.height, message.width)
        return {"encoding": message.encoding, "mean": float(values.mean()), "missing": float(np.isnan(values).mean())}
    if isinstance(message, CameraInfo):
        return {"k": list(message.k), "width": message.width}
    return {"level": ord(message.status[0].level), "text": message.status[0].message}


def keep(topic, message):
    header = message.header
    stamp = header.stamp.sec + header.stamp.nanosec / 1e9
    heard[topic].append({"stamp": stamp, "frame": header.frame_id, **describe(message)})
    for publisher in node.get_publishers_info_by_topic(f"/car/front/{topic}"):
        reliability.add(publisher.qos_profile.reliability.name)


rclpy.init(args=[])
node, heard, reliability = rclpy.create_node("listener"), defaultdict(list), set()
for name, kind in TOPICS.items():
    node.create_subscription(kind, f"/car/front/{name}", lambda m, name=name: keep(name, m), qos_profile_sensor_data)
command = subprocess.Popen([sys.executable, *sys.argv[1:]], stdout=sys.stderr)
end = time.monotonic() + 120
while command.poll() is None and time.monotonic() < end:
    rclpy.spin_once(node, timeout_sec=0.1)
command.terminate()
print(json.dumps({"status": command.wait(30), "reliability": sorted(reliability), **heard}))
