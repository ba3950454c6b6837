import java.io.File;
import java.util.Arrays;

/** Runs a command, after faults that the JVM's own handler turns into exceptions. */
public class Runner {
    public static void main(String[] words) throws Exception {
        System.load(words[0]);
        int caught = 0;
        for (int i = 0; i < 3; i++) {
            try {
                caught += System.getProperty("absent").length();
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        System.out.println("caught " + caught);
        Process child = new ProcessBuilder(Arrays.copyOfRange(words, 2, words.length)).start();
        if (words[1].equals("kill")) {
            while (!new File("id").exists()) {
                Thread.sleep(1);
            }
            child.destroyForcibly();
        }
        System.out.println(child.waitFor());
    }
}
