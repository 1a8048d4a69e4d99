package android.view.accessibility;

import android.os.Parcelable;
import java.util.List;
import java.util.Map;

public final class AccessibilityEvent {
    private final Map<String, String> record;

    public AccessibilityEvent(Map<String, String> record) {
        this.record = record;
    }

    public int getEventType() {
        return Integer.parseInt(record.get("type"));
    }

    public List<CharSequence> getText() {
        return List.of(record.getOrDefault("text", ""));
    }

    public CharSequence getPackageName() {
        return record.get("package");
    }

    public Parcelable getParcelableData() {
        return record.containsKey("notification") ? new Parcelable() {} : null;
    }
}
