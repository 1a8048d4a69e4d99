package android.os;

import java.util.HashMap;
import java.util.Map;

public final class Bundle {
    public final Map<String, Object> values = new HashMap<>();

    public void putInt(String key, int value) {
        values.put(key, value);
    }

    public void putFloat(String key, float value) {
        values.put(key, value);
    }

    public void putCharSequence(String key, CharSequence value) {
        values.put(key, value);
    }
}
