package android.os;

import java.util.concurrent.locks.LockSupport;

public final class Looper {
    private static volatile Looper main;

    public static void prepareMainLooper() {
        main = new Looper();
    }

    public static Looper getMainLooper() {
        return main;
    }

    public static void loop() {
        while (true) {
            LockSupport.park();
        }
    }
}
