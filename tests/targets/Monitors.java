/** Three threads that take turns in one synchronized block, beside the JVM's many idle threads. */
public class Monitors {
    static final Object LOCK = new Object();

    static void work() {
        try {
            for (;;) {
                synchronized (LOCK) {
                    Thread.sleep(5);
                }
                Thread.sleep(1);
            }
        } catch (InterruptedException stopped) {
            return;
        }
    }

    public static void main(String[] arguments) {
        for (int i = 0; i < 3; i++)
            new Thread(Monitors::work).start();
        System.out.println("ready");
    }
}
