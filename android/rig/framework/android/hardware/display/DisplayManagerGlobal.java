package android.hardware.display;

import android.view.Display;

public final class DisplayManagerGlobal {
    public static DisplayManagerGlobal getInstance() {
        return new DisplayManagerGlobal();
    }

    public Display getRealDisplay(int id) {
        return new Display();
    }
}
