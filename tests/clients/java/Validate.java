import io.camunda.zeebe.model.bpmn.Bpmn;
import io.camunda.zeebe.model.bpmn.traversal.ModelWalker;
import io.camunda.zeebe.model.bpmn.validation.ValidationVisitor;
import io.camunda.zeebe.model.bpmn.validation.zeebe.ZeebeDesignTimeValidators;
import java.io.File;
import java.util.stream.Collectors;

/** Prints the name of each BPMN file in a folder, a tab, and what the client's model library finds wrong with it. */
public class Validate {
  public static void main(String[] args) {
    for (File file : new File(args[0]).listFiles()) {
      System.out.println(file.getName() + "\t" + faults(file).replaceAll("\\s+", " "));
    }
  }

  static String faults(File file) {
    try {
      var visitor = new ValidationVisitor(ZeebeDesignTimeValidators.VALIDATORS);
      new ModelWalker(Bpmn.readModelFromFile(file)).walk(visitor);
      return visitor.getValidationResult().getResults().values().stream()
          .flatMap(results -> results.stream())
          .filter(result -> result.getType().name().equals("ERROR"))
          .map(result -> result.getMessage())
          .collect(Collectors.joining("; "));
    } catch (RuntimeException unreadable) {
      return "unreadable: " + (unreadable.getCause() == null ? unreadable : unreadable.getCause());
    }
  }
}
