package dev.tapproof.helper;

import android.app.UiAutomation;
import android.view.accessibility.AccessibilityEvent;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** Tells the host of the first change after each read, keeps toasts until the next one, and knows when all is quiet. */
final class Events implements UiAutomation.OnAccessibilityEventListener {
    private static final int MOST_TOASTS = 50;
    /** A view that keeps changing says so every 100 ms. */
    private static final long QUIET_MS = 130;
    private static final long LONGEST_WAIT_MS = 400;

    private final Replies replies;
    private List<Toast> toasts = new ArrayList<>();
    private boolean told;
    private long lastChange = now();

    /** Its package is that of the app that asked for it, even where the system draws it. */
    static final class Toast {
        final String text;
        final CharSequence owner;

        Toast(String text, CharSequence owner) {
            this.text = text;
            this.owner = owner;
        }
    }

    Events(Replies replies) {
        this.replies = replies;
    }

    @Override
    public synchronized void onAccessibilityEvent(AccessibilityEvent event) {
        lastChange = now();
        if (isToast(event) && toasts.size() < MOST_TOASTS) {
            for (CharSequence text : event.getText()) {
                if (text != null) {
                    toasts.add(new Toast(text.toString(), event.getPackageName()));
                }
            }
        }
        if (told) {
            return;
        }
        told = true;
        try {
            replies.send("0", "changed", "");
        } catch (IOException hostGone) {
            System.exit(0);
        }
    }

    /** A read begins. Returns the toasts since the previous one. */
    synchronized List<Toast> restart() {
        List<Toast> seen = toasts;
        toasts = new ArrayList<>();
        told = false;
        return seen;
    }

    /** The app's answer to an input is yet to come, so the quiet before it does not count. */
    synchronized void noteInput() {
        lastChange = now();
    }

    /** Gives up on a screen that keeps changing. */
    synchronized void awaitQuiet() throws InterruptedException {
        long giveUp = now() + LONGEST_WAIT_MS;
        for (long left; (left = Math.min(lastChange + QUIET_MS, giveUp) - now()) > 0; ) {
            wait(left);
        }
    }

    /** Whether nothing has happened since the read began, nor for a while. */
    synchronized boolean isQuiet() {
        return !told && now() >= lastChange + QUIET_MS;
    }

    private static long now() {
        return System.nanoTime() / 1000000;
    }

    /** Other apps' notifications come as the same type of event, and carry a Notification. */
    private static boolean isToast(AccessibilityEvent event) {
        return event.getEventType() == AccessibilityEvent.TYPE_NOTIFICATION_STATE_CHANGED
                && event.getParcelableData() == null;
    }
}
