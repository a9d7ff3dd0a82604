import io.camunda.client.CamundaClient;
import io.camunda.client.api.command.ClientStatusException;
import io.camunda.client.api.response.ActivatedJob;
import io.camunda.client.api.worker.JobClient;
import java.net.URI;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;

/** Works the engine at args[0] over gRPC alone, with the files after it, and prints what it saw as name=value. */
public class Stream {
  static final AtomicInteger charged = new AtomicInteger();

  public static void main(String[] args) throws Exception {
    try (var client =
        CamundaClient.newClientBuilder()
            .applyEnvironmentVariableOverrides(false)
            .grpcAddress(URI.create(args[0]))
            .restAddress(URI.create(args[0])) // Unused, but its default is another port.
            .preferRestOverGrpc(false)
            .defaultRequestTimeout(Duration.ofSeconds(60))
            .build()) {
      var topology = client.newTopologyRequest().execute();
      say("version", topology.getGatewayVersion());
      say("role", topology.getBrokers().get(0).getPartitions().get(0).getRole());
      var deployment =
          client.newDeployResourceCommand().addResourceFile(args[1]).addResourceFile(args[2]).addResourceFile(args[3]).execute();
      say("processes", deployment.getProcesses().stream().map(found -> found.getBpmnProcessId()).toList());
      say("decisions", deployment.getDecisions().stream().map(found -> found.getDmnDecisionId()).toList());
      say("fee", client.newEvaluateDecisionCommand().decisionId("fee").variable("amount", 500).execute().getDecisionOutput());

      // Its first poll is a day away, so every job that it gets was pushed.
      try (var worker =
          client.newWorker().jobType("stream").handler(Stream::charge).streamEnabled(true).pollInterval(Duration.ofDays(1)).open()) {
        while (charged.get() == 0) { // A gateway does not say when a stream is open.
          start(client, -1);
          Thread.sleep(200);
        }
        int right = 0;
        for (int number = 0; number < 100; number++) {
          var result =
              client.newCreateInstanceCommand().bpmnProcessId("streamed").latestVersion().variable("number", number).withResult().execute();
          right += result.getVariable("receipt").equals("acme-" + number) ? 1 : 0;
        }
        say("streamed", right);
      }

      var order =
          client.newCreateInstanceCommand().bpmnProcessId("order").latestVersion()
              .variables(Map.of("orderId", "A1", "amount", 5)).tags("rush").businessId("B1").execute();
      say("created", order.getBpmnProcessId() + " " + order.getVersion() + " " + order.getTags() + " " + order.getBusinessId());
      var job = activate(client, "charge");
      say("job", job.getKind() + " " + job.getElementId() + " " + job.getTags() + " " + job.getVariable("fee"));
      client.newUpdateTimeoutCommand(job).timeout(Duration.ofMinutes(1)).execute();
      client.newUpdateRetriesCommand(job).retries(7).execute();
      client.newThrowErrorCommand(job).errorCode("UNCAUGHT").execute();
      say("again", status(() -> client.newCompleteCommand(job).execute()));
      client.newCancelInstanceCommand(order.getProcessInstanceKey()).execute();

      client.newCreateInstanceCommand().bpmnProcessId("streamed").latestVersion().startBeforeElement("review").execute();
      var listener = activate(client, "listener");
      var task = listener.getUserTask();
      say("listener", listener.getKind() + " " + listener.getListenerEventType() + " " + task.getCandidateGroups() + " " + task.getPriority());
      client.newCompleteCommand(listener).withResult(result -> result.forUserTask().correctCandidateGroups(List.of("ops"))).execute();
      say("corrected", activate(client, "listener").getUserTask().getCandidateGroups());

      say("message", client.newPublishMessageCommand().messageName("m").correlationKey("k").execute().getMessageKey() > 0);
      say("signal", client.newBroadcastSignalCommand().signalName("s").execute().getKey() > 0);
      say("missing", status(() -> client.newCreateInstanceCommand().bpmnProcessId("missing").latestVersion().execute()));
      say("deletion", status(() -> client.newDeleteResourceCommand(1).execute()));
    }
  }

  /** Fails each tenth job once. */
  static void charge(JobClient jobs, ActivatedJob job) {
    int number = (Integer) job.getVariable("number");
    if (number % 10 == 0 && job.getRetries() == 3) {
      jobs.newFailCommand(job).retries(2).errorMessage("again").execute();
    } else {
      jobs.newCompleteCommand(job).variable("receipt", job.getCustomHeaders().get("psp") + "-" + number).execute();
      charged.incrementAndGet();
    }
  }

  static void start(CamundaClient client, int number) {
    client.newCreateInstanceCommand().bpmnProcessId("streamed").latestVersion().variable("number", number).execute();
  }

  static ActivatedJob activate(CamundaClient client, String type) {
    return client.newActivateJobsCommand().jobType(type).maxJobsToActivate(1).execute().getJobs().get(0);
  }

  static String status(Runnable call) {
    try {
      call.run();
      return "OK";
    } catch (ClientStatusException refusal) {
      return refusal.getStatusCode().name();
    }
  }

  static void say(String name, Object value) {
    System.out.println(name + "=" + value);
  }
}
