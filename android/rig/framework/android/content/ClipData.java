package android.content;

public class ClipData {
    public record Item(CharSequence getText) {}

    private final Item item;
    private final ClipDescription description = new ClipDescription();

    private ClipData(CharSequence text) {
        item = new Item(text);
    }

    public static ClipData newPlainText(CharSequence label, CharSequence text) { return new ClipData(text); }
    public ClipDescription getDescription() { return description; }
    public int getItemCount() { return 1; }
    public Item getItemAt(int index) { return item; }
}
