import io.camunda.client.CamundaClient;
import io.camunda.client.api.command.ProblemException;
import io.camunda.client.api.search.enums.ElementInstanceState;
import io.camunda.client.api.search.enums.UserTaskState;
import java.net.URI;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;

/** Takes an order through the engine at args[0], with the files after it, and prints what it saw as name=value. */
public class Drive {
  public static void main(String[] args) throws Exception {
    try (var client =
        CamundaClient.newClientBuilder()
            .applyEnvironmentVariableOverrides(false)
            .restAddress(URI.create(args[0]))
            .grpcAddress(URI.create(args[0])) // Unused, but its default is another port.
            .preferRestOverGrpc(true)
            .defaultRequestTimeout(Duration.ofSeconds(60))
            .build()) {
      say("version", client.newTopologyRequest().execute().getGatewayVersion());
      var deployment =
          client.newDeployResourceCommand().addResourceFile(args[1]).addResourceFile(args[2]).execute();
      say("processes", deployment.getProcesses().stream().map(each -> each.getBpmnProcessId()).toList());
      say("decisions", deployment.getDecisions().stream().map(each -> each.getDmnDecisionId()).toList());
      var fee = client.newEvaluateDecisionCommand().decisionId("fee").variable("amount", 500).execute();
      say("fee", fee.getDecisionOutput());
      try (var worker = openWorker(client)) {
        order(client);
      }
      try {
        client.newCreateInstanceCommand().bpmnProcessId("missing").latestVersion().execute();
      } catch (ProblemException refusal) {
        say("missing", refusal.code() + " " + refusal.details().getTitle());
      }
    }
  }

  /** Fails its first job for good, and completes the job when it comes back. */
  static AutoCloseable openWorker(CamundaClient client) {
    return client
        .newWorker()
        .jobType("charge")
        .handler(
            (jobs, job) -> {
              if (job.getRetries() == 3) {
                jobs.newFailCommand(job).retries(0).errorMessage("card declined").execute();
              } else {
                var receipt = job.getCustomHeaders().get("psp") + "-" + job.getVariable("orderId");
                jobs.newCompleteCommand(job).variable("receipt", receipt).execute();
              }
            })
        .requestTimeout(Duration.ofMillis(300))
        .open();
  }

  static void order(CamundaClient client) throws Exception {
    long key =
        client
            .newCreateInstanceCommand()
            .bpmnProcessId("order")
            .latestVersion()
            .variables(Map.of("orderId", "A1", "amount", 500))
            .execute()
            .getProcessInstanceKey();

    var incident =
        first(() -> client.newIncidentSearchRequest().filter(f -> f.processInstanceKey(key)).execute().items());
    say("incident", incident.getErrorType() + " " + incident.getErrorMessage());
    client.newUpdateRetriesCommand(incident.getJobKey()).retries(1).execute();
    client.newResolveIncidentCommand(incident.getIncidentKey()).execute();

    var tasks = client.newUserTaskSearchRequest().filter(f -> f.processInstanceKey(key).state(UserTaskState.CREATED));
    var task = first(() -> tasks.execute().items());
    say("assignee", task.getAssignee());
    client.newCompleteUserTaskCommand(task.getUserTaskKey()).variable("approved", true).execute();
    client.newPublishMessageCommand().messageName("shipped").correlationKey("A1").execute();

    var instances = client.newProcessInstanceSearchRequest().filter(f -> f.processInstanceKey(key));
    say("state", first(() -> instances.execute().items()).getState());
    var elements =
        client
            .newElementInstanceSearchRequest()
            .filter(f -> f.processInstanceKey(key).state(ElementInstanceState.COMPLETED))
            .sort(s -> s.elementInstanceKey().asc());
    say("passed", elements.execute().items().stream().map(each -> each.getElementId()).toList());
    var variables = client.newVariableSearchRequest().filter(f -> f.scopeKey(key)).sort(s -> s.name().asc());
    say("variables", variables.execute().items().stream().map(each -> each.getName() + ":" + each.getValue()).toList());
    var jobs = client.newJobSearchRequest().filter(f -> f.processInstanceKey(key));
    say("jobs", jobs.execute().items().stream().map(each -> each.getType() + ":" + each.getState()).toList());
  }

  static <T> T first(Supplier<List<T>> search) throws InterruptedException {
    for (int attempt = 0; attempt < 1000; attempt++) {
      var items = search.get();
      if (!items.isEmpty()) {
        return items.get(0);
      }
      Thread.sleep(20);
    }
    throw new IllegalStateException("the search stayed empty");
  }

  static void say(String name, Object value) {
    System.out.println(name + "=" + value);
  }
}
