"""The answers to deployments and decision evaluations."""

from typing import Any

import pydantic_core

from fastapi_zeebe._embedded.dmn import EvaluatedDecision, Evaluation
from fastapi_zeebe._embedded.engine.records import Decision, Definition, File, Requirements, Resource
from fastapi_zeebe._embedded.engine.repository import Deployment
from fastapi_zeebe._embedded.feel import to_json

Json = dict[str, Any]
_RESOURCE_KINDS = ("processDefinition", "decisionDefinition", "decisionRequirements", "form", "resource")


def deployed(deployment: Deployment) -> Json:
    return {
        "deploymentKey": str(deployment.key),
        "tenantId": deployment.tenant_id,
        "deployments": [dict.fromkeys(_RESOURCE_KINDS) | _resource(resource) for resource in deployment.resources],
    }


def _resource(resource: Resource) -> Json:
    key, tenant = str(resource.key), {"tenantId": resource.tenant_id}
    file = tenant | {"resourceName": resource.resource_name}
    if isinstance(resource, Definition):
        return {"processDefinition": definition_ids(resource) | file}
    if isinstance(resource, Decision):
        facts = {"decisionDefinitionId": resource.id, "decisionDefinitionKey": key, "name": resource.name}
        return {
            "decisionDefinition": facts
            | {"version": resource.version}
            | _requirements_ids(resource.requirements)
            | tenant
        }
    if isinstance(resource, Requirements):
        named = {"decisionRequirementsName": resource.name, "version": resource.version}
        return {"decisionRequirements": _requirements_ids(resource) | named | file}
    if isinstance(resource, File):
        return {"resource": {"resourceId": resource.id, "resourceKey": key, "version": resource.version} | file}
    return {"form": {"formId": resource.id, "formKey": key, "version": resource.version} | file}


def definition_ids(definition: Definition) -> Json:
    return {
        "processDefinitionId": definition.id,
        "processDefinitionKey": str(definition.key),
        "processDefinitionVersion": definition.version,
        "tenantId": definition.tenant_id,
    }


def _requirements_ids(requirements: Requirements) -> Json:
    return {"decisionRequirementsId": requirements.id, "decisionRequirementsKey": str(requirements.key)}


def _decision_ids(decision: Decision) -> Json:
    return {
        "decisionDefinitionId": decision.id,
        "decisionDefinitionKey": str(decision.key),
        "decisionDefinitionName": decision.name,
        "decisionDefinitionVersion": decision.version,
        "tenantId": decision.tenant_id,
    }


def _feel_as_json(value: Any) -> str:
    return pydantic_core.to_json(to_json(value)).decode()


def evaluated(decision: Decision, evaluation: Evaluation, key: int) -> Json:
    siblings = {sibling.id: sibling for sibling in decision.requirements.decisions}
    return {
        **_decision_ids(decision),
        **_requirements_ids(decision.requirements),
        "decisionEvaluationKey": str(key),
        "decisionInstanceKey": str(key),
        "output": _feel_as_json(evaluation.output),
        "failureMessage": evaluation.failure,
        "failedDecisionDefinitionId": evaluation.failed_decision_id,
        "evaluatedDecisions": [
            _decision_ids(siblings[step.id])
            | _evaluated_decision(step)
            | {"decisionEvaluationInstanceKey": f"{key}-{number}"}
            for number, step in enumerate(evaluation.evaluated, 1)
        ],
    }


def _evaluated_decision(step: EvaluatedDecision) -> Json:
    return {
        "decisionDefinitionType": step.kind,
        "output": _feel_as_json(step.output),
        "evaluatedInputs": [
            {"inputId": given.id, "inputName": given.name, "inputValue": _feel_as_json(given.value)}
            for given in step.inputs
        ],
        "matchedRules": [
            {
                **(place := {"ruleId": rule.id, "ruleIndex": rule.index}),
                "evaluatedOutputs": [
                    {
                        "outputId": output.id,
                        "outputName": output.name,
                        "outputValue": _feel_as_json(output.value),
                        **place,
                    }
                    for output in rule.outputs
                ],
            }
            for rule in step.matched_rules
        ],
    }
