package android.os;

public class HandlerThread extends Thread {
    public HandlerThread(String name) {
        super(Looper::loop, name);
    }

    public Looper getLooper() {
        return new Looper();
    }
}
