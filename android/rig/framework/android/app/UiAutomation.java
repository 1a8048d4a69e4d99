package android.app;

import android.accessibilityservice.AccessibilityServiceInfo;
import android.graphics.Bitmap;
import android.os.Looper;
import android.view.InputEvent;
import android.view.accessibility.AccessibilityEvent;
import android.view.accessibility.AccessibilityNodeInfo;
import android.view.accessibility.AccessibilityWindowInfo;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import rig.Phone;

/** Keeps the real class's traps: it needs a main looper, lists windows only if asked to, and caches what it read. */
public final class UiAutomation {
    private static final int RETRIEVE_INTERACTIVE_WINDOWS = 0x40;

    public interface OnAccessibilityEventListener {
        void onAccessibilityEvent(AccessibilityEvent event);
    }

    /** Binder calls from two threads do not wait for each other. */
    private final Phone camera = new Phone();
    private int flags;
    private List<AccessibilityWindowInfo> cache;

    public UiAutomation(Looper looper, IUiAutomationConnection connection) {}

    public void connect(int connectFlags) {
        Objects.requireNonNull(Looper.getMainLooper());
        Phone.SYSTEM.ask("connect", connectFlags);
    }

    public AccessibilityServiceInfo getServiceInfo() {
        return new AccessibilityServiceInfo();
    }

    public void setServiceInfo(AccessibilityServiceInfo info) {
        flags = info.flags;
        cache = null;
    }

    public void setOnAccessibilityEventListener(OnAccessibilityEventListener listener) {
        Phone events = new Phone();
        events.ask("events");
        new Thread(() -> {
            while (true) {
                events.ask("events").forEach(event -> listener.onAccessibilityEvent(new AccessibilityEvent(event)));
            }
        }).start();
    }

    public List<AccessibilityWindowInfo> getWindows() {
        return (flags & RETRIEVE_INTERACTIVE_WINDOWS) == 0 ? List.of() : windows();
    }

    public AccessibilityNodeInfo getRootInActiveWindow() {
        return windows().stream().filter(w -> w.isActive()).findFirst().map(w -> w.getRoot()).orElse(null);
    }

    public boolean injectInputEvent(InputEvent event, boolean sync) {
        return !Phone.SYSTEM.ask(event.words).isEmpty();
    }

    public void syncInputTransactions() {
        Phone.SYSTEM.ask("await_windows");
    }

    public Bitmap takeScreenshot() {
        List<Map<String, String>> image = camera.ask("screenshot");
        return image.isEmpty() ? null : new Bitmap(Base64.getDecoder().decode(image.get(0).get("png")));
    }

    private List<AccessibilityWindowInfo> windows() {
        if (cache != null) {
            return cache;
        }
        cache = new ArrayList<>();
        List<AccessibilityNodeInfo> path = new ArrayList<>();
        for (Map<String, String> record : Phone.SYSTEM.ask("windows")) {
            if (record.containsKey("layer")) {
                cache.add(new AccessibilityWindowInfo(record));
                continue;
            }
            AccessibilityNodeInfo node = new AccessibilityNodeInfo(record);
            int depth = Integer.parseInt(record.get("depth"));
            if (depth == 0) {
                cache.get(cache.size() - 1).root = node;
            } else {
                path.get(depth - 1).children.add(node);
            }
            path.add(depth, node);
        }
        return cache;
    }
}
