// A loopback listener that serves one session on the calling thread, which for XCUITest must be the main one.
// It ends with that session, or when nobody has shaken hands in time, so a runner never outlives its node.

import Foundation

final class Server {
    let port: UInt16
    let token = UUID().uuidString
    private let listener: Int32

    var readyLine: String { "OMNIPILOT_ADAPTER_READY port=\(port) token=\(token)" }

    init() throws {
        signal(SIGPIPE, SIG_IGN)
        let listener = Self.openSocket()
        var address = Self.loopback(port: 0)
        var length = socklen_t(MemoryLayout<sockaddr_in>.size)
        let isListening = withUnsafeMutablePointer(to: &address) { pointer in
            pointer.withMemoryRebound(to: sockaddr.self, capacity: 1) {
                bind(listener, $0, length) == 0 && listen(listener, 4) == 0 && getsockname(listener, $0, &length) == 0
            }
        }
        guard isListening else {
            let why = String(cString: strerror(errno))
            close(listener)
            throw Trouble(description: "cannot listen on loopback: \(why)")
        }
        self.listener = listener
        port = UInt16(bigEndian: address.sin_port)
    }

    deinit {
        close(listener)
    }

    /// Returns whether anyone shook hands.
    @discardableResult
    func serve(_ device: Device, timeout: TimeInterval = 60) -> Bool {
        let deadline = Date(timeIntervalSinceNow: timeout)
        while waitToRead(listener, until: deadline) {
            let connection = accept(listener, nil, nil)
            guard connection >= 0 else { continue }
            defer { close(connection) }
            let session = Session(device: device, token: token)
            converse(session, over: connection, handshakeBy: min(deadline, Date(timeIntervalSinceNow: 10)))
            if session.isOpen { return true }
        }
        return false
    }

    private func converse(_ session: Session, over connection: Int32, handshakeBy deadline: Date) {
        var line = Data()
        var chunk = [UInt8](repeating: 0, count: 1 << 16)
        while line.count <= Session.longestLine, waitToRead(connection, until: session.isOpen ? .distantFuture : deadline) {
            let count = recv(connection, &chunk, chunk.count, 0)
            guard count > 0 else { return }
            let pieces = chunk[..<count].split(separator: Self.newline, omittingEmptySubsequences: false)
            for piece in pieces.dropLast() {
                line.append(contentsOf: piece)
                defer { line = Data() }
                if line.allSatisfy({ $0 <= UInt8(ascii: " ") }) { continue }
                guard transmit(pooled { session.answer(line) } + [Self.newline], over: connection), !session.isOver else {
                    return
                }
            }
            line.append(contentsOf: pieces.last ?? [])
        }
    }

    private func transmit(_ data: Data, over connection: Int32) -> Bool {
        var rest = data[...]
        while !rest.isEmpty {
            let sent = rest.withUnsafeBytes { send(connection, $0.baseAddress, $0.count, 0) }
            guard sent > 0 || errno == EINTR else { return false }
            rest = rest.dropFirst(max(sent, 0))
        }
        return true
    }

    /// Keeps the run loop turning meanwhile: that is how XCTest hears of apps that start and stop.
    private func waitToRead(_ descriptor: Int32, until deadline: Date) -> Bool {
        var wanted = pollfd(fd: descriptor, events: Int16(POLLIN), revents: 0)
        while Date() < deadline {
            let isReady = poll(&wanted, 1, 100) > 0
            _ = pooled { RunLoop.current.run(mode: .default, before: Date()) }
            if isReady { return true }
        }
        return false
    }

    /// The one test never returns, so nothing else would release its snapshots and screenshots.
    private func pooled<T>(_ work: () -> T) -> T {
        #if canImport(ObjectiveC)
            return autoreleasepool(invoking: work)
        #else
            return work()
        #endif
    }

    static func openSocket() -> Int32 {
        #if os(Linux)
            return socket(AF_INET, Int32(SOCK_STREAM.rawValue), 0)
        #else
            return socket(AF_INET, SOCK_STREAM, 0)
        #endif
    }

    static func loopback(port: UInt16) -> sockaddr_in {
        var address = sockaddr_in()
        address.sin_family = sa_family_t(AF_INET)
        address.sin_port = port.bigEndian
        address.sin_addr.s_addr = UInt32(0x7f00_0001).bigEndian
        return address
    }

    private static let newline = UInt8(ascii: "\n")
}
