package dev.tapproof.helper;

import android.os.Looper;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;

/**
 * Serves one host over standard input and output, and exits when that input ends.
 *
 * <p>A request is the line {@code ID VERB ARGUMENT...}; {@link Replies} has the other direction. The host pushes the
 * helper that it was built with, so the protocol has no versions.
 */
public final class Main implements Runnable {
    private final Replies replies = new Replies();
    private final Events events = new Events(replies);
    private Automation automation;
    private Tree tree;
    private Fingers fingers;
    private Keys keys;

    public static void main(String[] arguments) {
        // From Android 15 the accessibility client needs a main looper when it connects.
        Looper.prepareMainLooper();
        new Thread(new Main(), "requests").start();
        Looper.loop();
    }

    @Override
    public void run() {
        int status = 0;
        try {
            serve();
        } catch (Throwable failure) {
            System.err.println(describe(failure));
            status = 1;
        }
        // The framework's threads would keep the process alive, and with it the device's one UiAutomation slot.
        System.exit(status);
    }

    private void serve() throws Exception {
        automation = Automation.connect(events);
        tree = new Tree(automation, events);
        fingers = new Fingers(automation);
        keys = new Keys(automation);
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            answer(line.split(" "));
        }
    }

    private void answer(String[] words) throws IOException {
        String id = words[0];
        automation.beginRequest();
        try {
            replies.send(id, "ok", perform(words));
        } catch (Refusal refusal) {
            replies.send(id, refusal.status, refusal.getMessage());
        } catch (SecurityException denial) {
            replies.send(id, automation.hasInjected() ? "failed" : "denied", describe(denial));
        } catch (Exception | LinkageError | OutOfMemoryError failure) {
            replies.send(id, "failed", describe(failure));
        }
    }

    private byte[] perform(String[] words) throws Exception {
        switch (words[1]) {
            case "read":
                return read(Arrays.asList(words));
            case "screenshot":
                return automation.screenshot();
            case "clipboard":
                return Clipboard.read(Integer.parseInt(words[2])).getBytes(StandardCharsets.UTF_8);
            case "set-clipboard":
                int user = Integer.parseInt(words[2]);
                Clipboard.write(user, words.length > 3 ? fromHex(words[3]) : "");
                return Clipboard.read(user).getBytes(StandardCharsets.UTF_8);
            case "tap":
                int[] tap = numbers(words, 3);
                automation.awaitWindows();
                if (!words[2].equals("-")) {
                    tree.requireUnmoved(words[2], tap[0], tap[1]);
                }
                fingers.tap(tap[0], tap[1], tap[2], tap[3]);
                break;
            case "stroke":
                int[] times = numbers(words, 2);
                automation.awaitWindows();
                fingers.stroke(times[0], times[1], times[2], numbers(words, 5));
                break;
            case "key":
                keys.press(Integer.parseInt(words[2]));
                break;
            case "action-key":
                keys.pressAction();
                break;
            case "type":
            case "set-text":
                keys.type(fromHex(words[2]), words[1].equals("type"));
                break;
            case "clear":
                keys.clear(Integer.parseInt(words[2]));
                break;
            case "hide-keyboard":
                keys.hideKeyboard();
                break;
            case "slide":
                tree.slide(words[2], words[3]);
                break;
            default:
                throw Refusal.refused("unknown request " + words[1]);
        }
        events.noteInput();
        return new byte[0];
    }

    /** The XML, which has no zero byte. With {@code picture}, one follows, and then the screenshot. */
    private byte[] read(List<String> options) throws Exception {
        if (options.contains("quiet")) {
            events.awaitQuiet();
        }
        if (!options.contains("picture")) {
            return tree.read(null).getBytes(StandardCharsets.UTF_8);
        }
        Picture picture = new Picture(automation);
        picture.start();
        ByteArrayOutputStream both = new ByteArrayOutputStream();
        both.write(tree.read(picture).getBytes(StandardCharsets.UTF_8));
        both.write(0);
        both.write(picture.image);
        return both.toByteArray();
    }

    private static int[] numbers(String[] words, int from) {
        int[] numbers = new int[words.length - from];
        for (int i = 0; i < numbers.length; i++) {
            numbers[i] = Integer.parseInt(words[from + i]);
        }
        return numbers;
    }

    private static String fromHex(String hex) {
        byte[] bytes = new byte[hex.length() / 2];
        for (int i = 0; i < bytes.length; i++) {
            bytes[i] = (byte) Integer.parseInt(hex.substring(2 * i, 2 * i + 2), 16);
        }
        return new String(bytes, StandardCharsets.UTF_8);
    }

    private static String describe(Throwable failure) {
        Throwable cause = failure.getCause();
        return cause == null ? failure.toString() : failure + ": " + cause;
    }
}
