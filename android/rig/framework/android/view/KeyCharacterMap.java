package android.view;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import rig.Phone;

public class KeyCharacterMap {
    public static KeyCharacterMap load(int device) {
        return new KeyCharacterMap();
    }

    /** Null if any character has no key. */
    public KeyEvent[] getEvents(char[] characters) {
        List<KeyEvent> events = new ArrayList<>();
        for (Map<String, String> key : Phone.SYSTEM.ask("keymap", new String(characters))) {
            int code = Integer.parseInt(key.get("code"));
            int meta = Integer.parseInt(key.get("meta"));
            events.add(new KeyEvent(0, 0, 0, code, 0, meta, -1, 0, 0, 0));
            events.add(new KeyEvent(0, 0, 1, code, 0, meta, -1, 0, 0, 0));
        }
        return events.isEmpty() ? null : events.toArray(new KeyEvent[0]);
    }
}
