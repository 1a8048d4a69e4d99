package android.graphics;

import java.util.Arrays;

public final class Rect {
    private int[] edges = new int[4];

    public void parse(String shortString) {
        edges = Arrays.stream(shortString.substring(1).split("[\\[\\],]+")).mapToInt(Integer::parseInt).toArray();
    }

    public boolean contains(int x, int y) {
        return x >= edges[0] && y >= edges[1] && x < edges[2] && y < edges[3];
    }

    public String toShortString() {
        return "[" + edges[0] + "," + edges[1] + "][" + edges[2] + "," + edges[3] + "]";
    }
}
