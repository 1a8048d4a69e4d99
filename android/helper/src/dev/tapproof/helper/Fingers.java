package dev.tapproof.helper;

import android.os.SystemClock;
import android.view.InputDevice;
import android.view.MotionEvent;

/** Touches: taps, and straight strokes of one or more fingers. */
final class Fingers {
    private static final int FRAME_MS = 8;
    /** A second tap counts as a double tap between 40 and 300 ms after the first. */
    private static final int BETWEEN_TAPS_MS = 60;

    private final Automation automation;

    Fingers(Automation automation) {
        this.automation = automation;
    }

    void tap(int x, int y, int times, int holdMs) {
        for (int i = 0; i < times; i++) {
            if (i > 0) {
                SystemClock.sleep(BETWEEN_TAPS_MS);
            }
            stroke(holdMs, 0, 0, new int[] {x, y, x, y});
        }
    }

    /** {@code paths} has four numbers for each finger: where it lands and where it lifts. */
    void stroke(int holdMs, int moveMs, int restMs, int[] paths) {
        int count = paths.length / 4;
        long down = SystemClock.uptimeMillis();
        boolean taken = send(down, MotionEvent.ACTION_DOWN, paths, 1, 0);
        for (int finger = 1; finger < count; finger++) {
            send(down, ofFinger(MotionEvent.ACTION_POINTER_DOWN, finger), paths, finger + 1, 0);
        }
        SystemClock.sleep(holdMs);
        if (moveMs > 0) {
            // The resting frames are what tell the app that the finger has no speed left.
            long start = SystemClock.uptimeMillis();
            long elapsed;
            do {
                SystemClock.sleep(FRAME_MS);
                elapsed = SystemClock.uptimeMillis() - start;
                send(down, MotionEvent.ACTION_MOVE, paths, count, Math.min(1f, (float) elapsed / moveMs));
            } while (elapsed < moveMs + restMs);
        }
        for (int finger = count - 1; finger > 0; finger--) {
            send(down, ofFinger(MotionEvent.ACTION_POINTER_UP, finger), paths, finger + 1, 1);
        }
        // A window may close on the touch, so it means nothing if none takes the lift.
        send(down, MotionEvent.ACTION_UP, paths, 1, 1);
        if (!taken) {
            throw new IllegalStateException("no window confirmed the touch");
        }
    }

    private boolean send(long down, int action, int[] paths, int count, float along) {
        MotionEvent.PointerProperties[] fingers = new MotionEvent.PointerProperties[count];
        MotionEvent.PointerCoords[] places = new MotionEvent.PointerCoords[count];
        for (int i = 0; i < count; i++) {
            fingers[i] = new MotionEvent.PointerProperties();
            fingers[i].id = i;
            fingers[i].toolType = MotionEvent.TOOL_TYPE_FINGER;
            places[i] = new MotionEvent.PointerCoords();
            places[i].x = paths[4 * i] + (paths[4 * i + 2] - paths[4 * i]) * along;
            places[i].y = paths[4 * i + 1] + (paths[4 * i + 3] - paths[4 * i + 1]) * along;
            places[i].pressure = 1;
            places[i].size = 1;
        }
        MotionEvent event = MotionEvent.obtain(down, SystemClock.uptimeMillis(), action, count, fingers, places,
                0, 0, 1, 1, 0, 0, InputDevice.SOURCE_TOUCHSCREEN, 0);
        try {
            return automation.inject(event, action != MotionEvent.ACTION_MOVE);
        } finally {
            event.recycle();
        }
    }

    private static int ofFinger(int action, int finger) {
        return action | finger << MotionEvent.ACTION_POINTER_INDEX_SHIFT;
    }
}
