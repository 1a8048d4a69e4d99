package android.view;

import java.util.ArrayList;
import java.util.List;

public final class MotionEvent extends InputEvent {
    public static final class PointerProperties {
        public int id;
        public int toolType;
    }

    public static final class PointerCoords {
        public float x;
        public float y;
        public float pressure;
        public float size;
    }

    public static MotionEvent obtain(long down, long time, int action, int count, PointerProperties[] fingers,
            PointerCoords[] places, int meta, int buttons, float xPrecision, float yPrecision, int device, int edges,
            int source, int flags) {
        List<Object> words = new ArrayList<>(List.of("motion", action, time - down));
        for (int i = 0; i < count; i++) {
            words.addAll(List.of(Math.round(places[i].x), Math.round(places[i].y)));
        }
        MotionEvent event = new MotionEvent();
        event.words = words.toArray();
        return event;
    }

    public void recycle() {}
}
