import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.*;

/** Clients hand requests to a pool, which takes a monitor and a lock for each. For each line on stdin
 * it prints how many have been served. */
public class Ledger {
    static final Map<Integer, String> accounts = new TreeMap<>();
    static final Lock journalLock = new ReentrantLock();
    static final ArrayDeque<String> journal = new ArrayDeque<>();
    static final LongAdder served = new LongAdder();

    static void book(int account, String entry) {
        synchronized (accounts) {
            accounts.put(account, entry.toUpperCase());
        }
    }

    static void record(String entry) {
        journalLock.lock();
        try {
            journal.add(entry);
            if (journal.size() > 1000)
                journal.remove();
        } finally {
            journalLock.unlock();
        }
    }

    static void serve() {
        for (int i = 0; i < 100; i++) {
            int account = ThreadLocalRandom.current().nextInt(10_000);
            String entry = String.format("account %d, item %d", account, i);
            book(account, entry);
            record(entry);
        }
        served.increment();
    }

    public static void main(String[] arguments) {
        ExecutorService pool = Executors.newFixedThreadPool(16);
        for (int i = 0; i < 8; i++)
            new Thread(() -> {
                for (;;)
                    CompletableFuture.runAsync(Ledger::serve, pool).join();
            }).start();
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); input.nextLine())
            System.out.println(served.sum());
        System.exit(0);
    }
}
