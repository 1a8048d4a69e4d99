package android.view;

import android.graphics.Point;
import java.util.Map;
import rig.Phone;

public final class Display {
    public void getRealSize(Point size) {
        Map<String, String> display = Phone.SYSTEM.ask("display").get(0);
        size.x = Integer.parseInt(display.get("width"));
        size.y = Integer.parseInt(display.get("height"));
    }
}
