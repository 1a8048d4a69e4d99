"""A stand-in usbmuxd: it lists the phones that are plugged in, and joins a client to a phone's WebDriverAgent."""

import plistlib
import select
import socket
import socketserver
import struct
from typing import Any

from device import Device, Json
from webdriveragent import Runner


class Usbmuxd(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path: str, devices: dict[str, Device], runners: dict[str, Runner]) -> None:
        super().__init__(path, Client)
        self.devices, self.runners = devices, runners

    def phones(self) -> dict[int, Device]:
        numbered = enumerate(self.devices.values(), 7)
        return {n: it for n, it in numbered if not it.is_simulator and it.plugged and not it.strikes("loose cable")}

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client may hang up at any time."""


class Client(socketserver.BaseRequestHandler):
    server: Usbmuxd

    def handle(self) -> None:
        while header := self.request.recv(16, socket.MSG_WAITALL):
            length, version, kind, self.tag = struct.unpack("<4I", header)
            request = plistlib.loads(self.request.recv(length - 16, socket.MSG_WAITALL))
            phones = self.server.phones()
            match request["MessageType"]:
                case _ if (version, kind) != (1, 8):
                    self.result(6)
                case "ListDevices":
                    self.send({"DeviceList": [attached(number, phone) for number, phone in phones.items()]})
                case "Connect" if request["DeviceID"] not in phones:
                    self.result(2)
                case "Connect":
                    return self.connect(phones[request["DeviceID"]], socket.ntohs(request["PortNumber"]))
                case _:
                    self.result(1)

    def connect(self, phone: Device, port: int) -> None:
        runner = self.server.runners.get(phone.udid)
        if not runner or runner.ended.is_set() or port != phone.runner_port:
            return self.result(3)
        with socket.create_connection(("127.0.0.1", runner.server_port)) as inner:
            self.result(0)
            while True:
                for source in select.select([inner, self.request], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return None
                    (self.request if source is inner else inner).sendall(data)

    def result(self, number: int) -> None:
        self.send({"MessageType": "Result", "Number": number})

    def send(self, message: Json) -> None:
        body = plistlib.dumps(message)
        self.request.sendall(struct.pack("<4I", 16 + len(body), 1, 8, self.tag) + body)


def attached(number: int, phone: Device) -> Json:
    serial = phone.udid.replace("-", "")
    properties = {"DeviceID": number, "SerialNumber": serial, "ConnectionType": "USB", "ProductID": 4776}
    return {"MessageType": "Attached", "DeviceID": number, "Properties": properties}
