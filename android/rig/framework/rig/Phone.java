package rig;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** What binder is to the real classes: their line to the system, which here is the rig's phone. */
public final class Phone {
    public static final Phone SYSTEM = new Phone();

    private final SocketChannel channel;
    private final BufferedReader answers;

    public Phone() {
        try {
            channel = SocketChannel.open(UnixDomainSocketAddress.of("/dev/binder"));
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
        answers = new BufferedReader(Channels.newReader(channel, StandardCharsets.UTF_8));
    }

    /** The answer is records of URL-encoded pairs, one a line, up to an empty line. */
    public synchronized List<Map<String, String>> ask(Object... words) {
        StringBuilder request = new StringBuilder();
        for (Object word : words) {
            request.append(URLEncoder.encode(word.toString(), StandardCharsets.UTF_8)).append('&');
        }
        List<Map<String, String>> records = new ArrayList<>();
        try {
            channel.write(ByteBuffer.wrap(request.append('\n').toString().getBytes(StandardCharsets.UTF_8)));
            for (String line = answers.readLine(); !line.isEmpty(); line = answers.readLine()) {
                Map<String, String> record = new HashMap<>();
                for (String pair : line.split("&")) {
                    String[] parts = pair.split("=", 2);
                    record.put(parts[0], URLDecoder.decode(parts[1], StandardCharsets.UTF_8));
                }
                records.add(record);
            }
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
        if (!records.isEmpty() && records.get(0).containsKey("denied")) {
            throw new SecurityException(records.get(0).get("denied"));
        }
        if (!records.isEmpty() && records.get(0).containsKey("illegal")) {
            throw new IllegalStateException(records.get(0).get("illegal"));
        }
        return records;
    }
}
