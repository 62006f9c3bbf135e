import java.io.FileReader;
import weka.classifiers.Classifier;
import weka.core.Instances;

/** Arguments: a classifier's class, then ARFF files. Prints the least seconds that a fit of each file took. */
public class WekaTimer {
    static final double WARM_UP = 2, ENOUGH = 0.25;
    static final int MOST_FITS = 5;

    static double fit(String classifier, Instances data) throws Exception {
        Classifier model = Classifier.forName(classifier, null);
        long start = System.nanoTime();
        model.buildClassifier(data);
        return (System.nanoTime() - start) / 1e9;
    }

    public static void main(String[] args) throws Exception {
        Instances[] sets = new Instances[args.length - 1];
        for (int i = 0; i < sets.length; i++) {
            try (FileReader reader = new FileReader(args[i + 1])) {
                sets[i] = new Instances(reader);
            }
            sets[i].setClassIndex(sets[i].numAttributes() - 1);
        }
        // The JIT compiles both the numeric and the nominal paths on the first rows of every set.
        for (double spent = 0; spent < WARM_UP; ) {
            for (Instances data : sets) {
                spent += fit(args[0], new Instances(data, 0, Math.min(500, data.numInstances())));
            }
        }
        for (Instances data : sets) {
            double best = Double.MAX_VALUE, spent = 0;
            for (int i = 0; i < MOST_FITS && spent < ENOUGH; i++) {
                double seconds = fit(args[0], data);
                best = Math.min(best, seconds);
                spent += seconds;
            }
            System.out.println(best);
        }
    }
}
