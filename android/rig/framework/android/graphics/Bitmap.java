package android.graphics;

import java.io.IOException;
import java.io.OutputStream;

/** Holds the phone's PNG and gives it back, whatever format is asked for. */
public final class Bitmap {
    public enum CompressFormat { JPEG }

    private final byte[] png;

    public Bitmap(byte[] png) {
        this.png = png;
    }

    public boolean compress(CompressFormat format, int quality, OutputStream out) throws IOException {
        out.write(png);
        return true;
    }

    public void recycle() {}
}
