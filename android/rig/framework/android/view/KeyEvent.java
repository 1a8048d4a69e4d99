package android.view;

public class KeyEvent extends InputEvent {
    public KeyEvent(long down, long time, int action, int code, int repeat, int meta,
            int device, int scan, int flags, int source) {
        words = new Object[] {"key", action, code, meta};
    }

    public final int getAction() {
        return (int) words[1];
    }

    public final int getKeyCode() {
        return (int) words[2];
    }

    public final int getMetaState() {
        return (int) words[3];
    }
}
