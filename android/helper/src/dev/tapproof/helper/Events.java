package dev.tapproof.helper;

import android.app.UiAutomation;
import android.view.accessibility.AccessibilityEvent;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** Tells the host of the first change after each read, and keeps toasts until the next one. */
final class Events implements UiAutomation.OnAccessibilityEventListener {
    private static final int MOST_TOASTS = 50;

    private final Replies replies;
    private List<Toast> toasts = new ArrayList<>();
    private boolean told;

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

    /** Other apps' notifications come as the same type of event, and carry a Notification. */
    private static boolean isToast(AccessibilityEvent event) {
        return event.getEventType() == AccessibilityEvent.TYPE_NOTIFICATION_STATE_CHANGED
                && event.getParcelableData() == null;
    }
}
