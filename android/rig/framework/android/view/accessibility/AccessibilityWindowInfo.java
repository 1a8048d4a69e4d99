package android.view.accessibility;

import android.graphics.Rect;
import android.os.SystemClock;
import java.util.Map;

public final class AccessibilityWindowInfo {
    public AccessibilityNodeInfo root;
    private final Map<String, String> record;

    public AccessibilityWindowInfo(Map<String, String> record) {
        this.record = record;
    }

    public AccessibilityNodeInfo getRoot() {
        if (record.containsKey("frozen")) {
            SystemClock.sleep(5000);
        }
        return root;
    }

    public int getType() { return Integer.parseInt(record.get("type")); }
    public int getLayer() { return Integer.parseInt(record.get("layer")); }
    public boolean isActive() { return "true".equals(record.get("active")); }
    public boolean isFocused() { return "true".equals(record.get("active")); }

    public void getBoundsInScreen(Rect bounds) {
        bounds.parse(record.get("bounds"));
    }
}
