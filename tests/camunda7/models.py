"""Turns a model from `tests.support.bpmn` into Camunda 7's dialect. Expressions are left as they are."""

from xml.etree.ElementTree import SubElement, fromstring, tostring

BPMN = "{http://www.omg.org/spec/BPMN/20100524/MODEL}"
ZEEBE = "{http://camunda.org/schema/zeebe/1.0}"
CAMUNDA = "{http://camunda.org/schema/1.0/bpmn}"


def for_camunda7(model, **attributes):
    """`attributes` gives further `camunda:` attributes, by element id."""
    root = fromstring(model)
    for element in list(root.iter()):
        element.attrib.pop("{http://www.w3.org/2001/XMLSchema-instance}type", None)
        if element.tag == f"{BPMN}process":
            element.set(f"{CAMUNDA}historyTimeToLive", "1")
        for name, value in attributes.get(element.get("id"), {}).items():
            element.set(CAMUNDA + name, value)
        if (extensions := element.find(f"{BPMN}extensionElements")) is not None:
            _translate(element, extensions)
    return tostring(root, encoding="unicode")


def _translate(element, extensions):
    for each in list(extensions):
        extensions.remove(each)
        if each.tag == f"{ZEEBE}taskDefinition":
            element.attrib |= {f"{CAMUNDA}type": "external", f"{CAMUNDA}topic": each.get("type")}
        elif each.tag == f"{ZEEBE}calledElement":
            element.set("calledElement", each.get("processId"))
            SubElement(extensions, f"{CAMUNDA}in", variables="all")
            SubElement(extensions, f"{CAMUNDA}out", variables="all")
        elif each.tag in (f"{ZEEBE}assignmentDefinition", f"{ZEEBE}priorityDefinition", f"{ZEEBE}taskSchedule"):
            element.attrib |= {CAMUNDA + name: value for name, value in each.attrib.items()}
        elif each.tag == f"{ZEEBE}formDefinition":
            element.attrib |= {f"{CAMUNDA}formRef": each.get("formId"), f"{CAMUNDA}formRefBinding": "latest"}
        elif each.tag == f"{ZEEBE}ioMapping":  # Only constants and Camunda 7's own expressions make sense here.
            mapping = SubElement(extensions, f"{CAMUNDA}inputOutput")
            for source in each.iterfind(f"{ZEEBE}input"):
                SubElement(mapping, f"{CAMUNDA}inputParameter", name=source.get("target")).text = source.get("source")
        elif each.tag == f"{ZEEBE}taskHeaders":
            properties = SubElement(extensions, f"{CAMUNDA}properties")
            for header in each:
                SubElement(properties, f"{CAMUNDA}property", name=header.get("key"), value=header.get("value"))
