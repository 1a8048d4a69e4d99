package dev.tapproof.helper;

import java.io.BufferedOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;

/**
 * Writes the line {@code @tapproof ID STATUS LENGTH} and then that many bytes. Vendors' libraries print to standard
 * output too, so the host skips lines without the mark.
 */
final class Replies {
    private final OutputStream out = new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 1 << 16);

    void send(String id, String status, String body) throws IOException {
        send(id, status, body.getBytes(StandardCharsets.UTF_8));
    }

    synchronized void send(String id, String status, byte[] body) throws IOException {
        String header = "\n@tapproof " + id + " " + status + " " + body.length + "\n";
        out.write(header.getBytes(StandardCharsets.US_ASCII));
        out.write(body);
        out.flush();
    }
}
