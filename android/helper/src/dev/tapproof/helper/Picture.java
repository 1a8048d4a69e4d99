package dev.tapproof.helper;

/** A screenshot that is taken and encoded while the tree is read. */
final class Picture extends Thread {
    private final Automation automation;
    /** Empty if there is none. */
    byte[] image = new byte[0];

    Picture(Automation automation) {
        super("picture");
        this.automation = automation;
    }

    @Override
    public void run() {
        try {
            image = automation.screenshot();
        } catch (Refusal | RuntimeException | LinkageError | OutOfMemoryError failure) {
            // The host then asks screencap, whose complaint it reports.
        }
    }
}
