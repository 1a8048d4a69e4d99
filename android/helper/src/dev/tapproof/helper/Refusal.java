package dev.tapproof.helper;

/** A request that was turned down before it had any effect. */
final class Refusal extends Exception {
    private static final long serialVersionUID = 1;

    final String status;

    private Refusal(String status, String why) {
        super(why);
        this.status = status;
    }

    /** The screen has moved on since the last read, so another look may help. */
    static Refusal stale(String why) {
        return new Refusal("stale", why);
    }

    static Refusal refused(String why) {
        return new Refusal("refused", why);
    }
}
