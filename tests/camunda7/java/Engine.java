package engine;

import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.camunda.bpm.engine.rest.security.auth.ProcessEngineAuthenticationFilter;
import org.camunda.bpm.engine.rest.security.auth.impl.HttpBasicAuthenticationProvider;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.web.servlet.FilterRegistrationBean;
import org.springframework.context.annotation.Bean;

/** Camunda 7 with its defaults. Writes its port to the file in the first argument, and ends when its input does. */
@SpringBootApplication(proxyBeanMethods = false)
public class Engine {
  public static void main(String[] args) throws IOException {
    var context = SpringApplication.run(Engine.class, args);
    Files.writeString(Path.of(args[0]), context.getEnvironment().getProperty("local.server.port") + "\n");
    System.in.readAllBytes();
    Runtime.getRuntime().halt(0);
  }

  /** Checks the credentials of a request that has some, so that one engine serves tests with and without them. */
  @Bean
  FilterRegistrationBean<Filter> basicAuth() {
    var registration = new FilterRegistrationBean<Filter>(new ProcessEngineAuthenticationFilter() {
      @Override
      public void doFilter(ServletRequest request, ServletResponse response, FilterChain chain)
          throws IOException, ServletException {
        if (((HttpServletRequest) request).getHeader("Authorization") == null) {
          chain.doFilter(request, response);
        } else {
          super.doFilter(request, response, chain);
        }
      }
    });
    registration.addInitParameter("authentication-provider", HttpBasicAuthenticationProvider.class.getName());
    registration.addUrlPatterns("/engine-rest/*");
    return registration;
  }
}
