"""The wire format of Camunda 7 and its forks, Operaton and CIB seven."""
