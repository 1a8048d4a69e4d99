package android.os;

/** Time passes only in sleeps, so a gesture has the same frames however loaded the machine is. */
public final class SystemClock {
    private static long now;

    public static synchronized long uptimeMillis() {
        return now;
    }

    public static synchronized void sleep(long ms) {
        now += ms;
    }
}
